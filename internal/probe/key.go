package probe

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// KeyVariable is where a key is looked for by default. OPENAI_API_KEY is not,
// since it would then go to every other provider that is probed.
const KeyVariable = "TOKENPACE_API_KEY"

// Key says where the API key is. The key itself is never an argument, which any process could read.
type Key struct {
	File     string
	Variable string
}

// Read returns the key, or "" if none is asked for. Its errors never quote the key.
func (k Key) Read() (string, error) {
	key := os.Getenv(k.Variable)
	if k.File != "" {
		var err error
		key, err = readSecretFile(k.File)
		if err != nil {
			return "", err
		}
	}
	key = strings.TrimPrefix(strings.TrimSpace(key), "Bearer ")
	switch {
	case key == "" && k.File != "":
		return "", errors.New("the key file is empty")
	case key == "" && k.Variable != KeyVariable && k.Variable != "":
		return "", errors.New("the environment variable named for the key is not set")
	case strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' }):
		return "", errors.New("the key must be one word of ASCII, with nothing else beside it")
	}
	return key, nil
}

func readSecretFile(path string) (string, error) {
	data, err := os.ReadFile(path)
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		// The name is left out, in case it is the key.
		return "", fmt.Errorf("cannot read the key file: %w", pathErr.Err)
	}
	// PowerShell and Notepad add a byte order mark.
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(data))
	if err != nil {
		return "", errors.New("the key file is not text")
	}
	return text, nil
}
