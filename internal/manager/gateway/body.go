package gateway

import (
	"encoding/json"
	"fmt"
	"io"
)

// maxValues bounds what a body decodes to. Three bytes of it can make a struct of a hundred.
const maxValues = 500000

func readJSON[T any](body io.Reader) (v T, err error) {
	data, err := io.ReadAll(body)
	if err != nil {
		return v, err
	}
	if separators(data) >= maxValues {
		return v, fmt.Errorf("it has more than %d JSON values", maxValues)
	}
	err = json.Unmarshal(data, &v)
	return v, err
}

// separators counts the commas of a JSON text that are not in a string.
func separators(data []byte) (count int) {
	quoted := false
	for i := 0; i < len(data); i++ {
		switch data[i] {
		case '\\':
			i++
		case '"':
			quoted = !quoted
		case ',':
			if !quoted {
				count++
			}
		}
	}
	return count
}
