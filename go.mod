module github.com/tokenpace/tokenpace

go 1.26.0
