package builtin

import (
	"errors"
	"fmt"
	"net/http"

	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Picture makes bytes from outside into an image that a model can be sent, or says why they are none.
func Picture(data []byte) (*squadv1.Image, error) {
	media := http.DetectContentType(data)
	switch {
	case !isImage(media):
		return nil, errors.New("it is not a PNG, JPEG, GIF or WebP image")
	case len(data) > maxImageBytes:
		return nil, fmt.Errorf("it is over the limit of %d MiB", maxImageBytes>>20)
	}
	picture, _, err := checkImage(media, data)
	return picture, err
}
