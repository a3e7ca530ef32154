// Package picture decides which images a model may be sent, and makes others fit. Its limits are
// within those of the strictest provider.
package picture

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	_ "image/gif" // for image.Decode
	"image/jpeg"
	"image/png"
	"net/http"
	"slices"

	"golang.org/x/image/draw"
	_ "golang.org/x/image/webp" // for image.Decode

	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	// MaxBytes is the size of the largest image file.
	MaxBytes = 3 << 20
	// MaxSentSide is what Anthropic allows once a conversation has more than 20 images.
	MaxSentSide = 2000
	// Past maxSide, too little would be left after scaling down.
	maxSide = 8000
	// maxPixels bounds the memory that decoding an image takes.
	maxPixels = 25_000_000
)

// ErrTooLarge is the error for an image of more than MaxBytes.
var ErrTooLarge = fmt.Errorf("it is over the limit of %d MiB; make a smaller copy and read that", MaxBytes>>20)

// Supported reports whether models take images of a media type.
func Supported(media string) bool {
	return slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, media)
}

// Check returns an image's true media type and size, or why it is outside the limits. It reads only
// the header.
func Check(data []byte) (media string, size image.Point, err error) {
	switch media = http.DetectContentType(data); {
	case !Supported(media):
		return media, size, errors.New("it is not a PNG, JPEG, GIF or WebP image")
	case len(data) > MaxBytes:
		return media, size, ErrTooLarge
	}
	config, _, err := image.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return media, size, damaged(media, err)
	}
	size = image.Pt(config.Width, config.Height)
	if min(size.X, size.Y) < 1 || max(size.X, size.Y) > maxSide || size.X*size.Y > maxPixels {
		err = fmt.Errorf("it is %dx%d, and the limits are %d pixels a side and %d megapixels; make a smaller copy and read that",
			size.X, size.Y, maxSide, maxPixels/1_000_000)
	}
	return media, size, err
}

func damaged(media string, err error) error {
	return fmt.Errorf("it is damaged, or an unusual kind of %s (%w); convert it to PNG", media, err)
}

// Prepare returns the image to send for a file, and the file's own size. It decodes all of it,
// because a provider refuses any request with a broken image, and history is sent with every request.
func Prepare(data []byte) (*squadv1.Image, image.Point, error) {
	media, size, err := Check(data)
	if err != nil {
		return nil, size, err
	}
	decoded, _, err := image.Decode(bytes.NewReader(data))
	if err != nil {
		return nil, size, damaged(media, err)
	}
	// Some providers refuse an animated GIF, and others any GIF: its first frame is sent.
	if media != "image/gif" && max(size.X, size.Y) <= MaxSentSide {
		return &squadv1.Image{MediaType: media, Data: data}, size, nil
	}
	redrawn, err := redraw(decoded, media != "image/jpeg")
	return redrawn, size, err
}

// redraw encodes an image anew within MaxSentSide and MaxBytes, without loss if asked and able.
func redraw(from image.Image, lossless bool) (*squadv1.Image, error) {
	size := from.Bounds().Size()
	if side := max(size.X, size.Y); side > MaxSentSide {
		size = size.Mul(MaxSentSide).Div(side)
	}
	to := image.NewRGBA(image.Rect(0, 0, max(size.X, 1), max(size.Y, 1)))
	draw.ApproxBiLinear.Scale(to, to.Bounds(), from, from.Bounds(), draw.Src, nil)
	var out bytes.Buffer
	if lossless && png.Encode(&out, to) == nil && out.Len() <= MaxBytes {
		return &squadv1.Image{MediaType: "image/png", Data: out.Bytes()}, nil
	}
	out.Reset()
	if err := jpeg.Encode(&out, to, nil); err != nil || out.Len() > MaxBytes {
		return nil, ErrTooLarge
	}
	return &squadv1.Image{MediaType: "image/jpeg", Data: out.Bytes()}, nil
}
