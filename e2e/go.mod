module github.com/tokenpace/tokenpace/e2e

go 1.26.0

replace github.com/tokenpace/tokenpace => ../

require (
	github.com/prometheus/common v0.74.0
	github.com/tidwall/gjson v1.21.3
	github.com/tokenpace/tokenpace v0.0.0
	golang.org/x/sys v0.51.0
)

require (
	github.com/munnerz/goautoneg v0.0.0-20191010083416-a7dc8b61c822 // indirect
	github.com/pandatix/go-abnf v0.5.5 // indirect
	github.com/prometheus/client_model v0.6.3 // indirect
	github.com/tidwall/match v1.2.0 // indirect
	github.com/tidwall/pretty v1.3.1 // indirect
	google.golang.org/protobuf v1.36.12 // indirect
)
