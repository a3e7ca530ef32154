package builtin

import (
	"bytes"
	"context"
	"fmt"
	"image"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"

	"golang.org/x/image/draw"
	"golang.org/x/image/webp"

	"github.com/squadplane/squad/plane/internal/core/tool"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
	"github.com/squadplane/squad/sandbox/files"
)

const (
	maxImageBytes = 3 << 20
	// maxSentSide is what Anthropic allows once a conversation holds more than 20 images.
	maxSentSide = 2000
	// Past maxImageSide, too little would be left after scaling down.
	maxImageSide = 8000
	// maxImagePixels bounds the memory that checking an image takes.
	maxImagePixels = 25_000_000
)

type decoder struct {
	config func(io.Reader) (image.Config, error)
	decode func(io.Reader) (image.Image, error)
}

func decoderFor(media string) (decoder, bool) {
	d, ok := map[string]decoder{
		"image/png":  {png.DecodeConfig, png.Decode},
		"image/jpeg": {jpeg.DecodeConfig, jpeg.Decode},
		"image/gif":  {gif.DecodeConfig, gif.Decode},
		"image/webp": {webp.DecodeConfig, webp.Decode},
	}[media]
	return d, ok
}

func isImage(media string) bool {
	_, ok := decoderFor(media)
	return ok
}

func readImage(ctx context.Context, client *files.Client, call tool.Call, path, media string, size int64) (tool.Result, error) {
	switch {
	case !call.Vision:
		return tool.Result{Text: fmt.Sprintf("%s is an image (%s, %d bytes), and this model cannot see images.", path, media, size)}, nil
	case size > maxImageBytes:
		return tool.Result{}, fmt.Errorf("%s is an image of %d bytes, over the limit of %d MiB; make a smaller copy and read that", path, size, maxImageBytes>>20)
	}
	data, err := client.ReadFile(ctx, path, maxImageBytes)
	if err != nil {
		return tool.Result{}, err
	}
	picture, bounds, err := checkImage(media, data)
	if err != nil {
		return tool.Result{}, fmt.Errorf("%s cannot be shown: %w", path, err)
	}
	said := fmt.Sprintf("%s: %s, %dx%d", path, media, bounds.X, bounds.Y)
	if max(bounds.X, bounds.Y) > maxSentSide {
		said += fmt.Sprintf(", scaled down to fit %d pixels", maxSentSide)
	}
	return tool.Result{Text: said, Images: []*squadv1.Image{picture}}, nil
}

// checkImage decodes the whole image, because a provider refuses every request that holds a broken
// one, and a conversation is sent again and again.
func checkImage(media string, data []byte) (*squadv1.Image, image.Point, error) {
	d, _ := decoderFor(media)
	config, err := d.config(bytes.NewReader(data))
	size := image.Pt(config.Width, config.Height)
	if err == nil && (min(size.X, size.Y) < 1 || max(size.X, size.Y) > maxImageSide || size.X*size.Y > maxImagePixels) {
		return nil, size, fmt.Errorf("it is %dx%d, and the limits are %d pixels a side and %d megapixels; make a smaller copy and read that",
			size.X, size.Y, maxImageSide, maxImagePixels/1_000_000)
	}
	var decoded image.Image
	if err == nil {
		decoded, err = d.decode(bytes.NewReader(data))
	}
	if err != nil {
		return nil, size, fmt.Errorf("it is damaged, or an unusual kind of %s (%w); convert it to PNG", media, err)
	}
	// Some providers refuse an animated GIF, and others any GIF: its first frame is sent.
	if media != "image/gif" && max(size.X, size.Y) <= maxSentSide {
		return &squadv1.Image{MediaType: media, Data: data}, size, nil
	}
	picture, err := redraw(decoded, media != "image/jpeg")
	return picture, size, err
}

// redraw encodes an image anew within maxSentSide and maxImageBytes, without loss if asked and able.
func redraw(from image.Image, lossless bool) (*squadv1.Image, error) {
	size := from.Bounds().Size()
	if side := max(size.X, size.Y); side > maxSentSide {
		size = size.Mul(maxSentSide).Div(side)
	}
	to := image.NewRGBA(image.Rect(0, 0, max(size.X, 1), max(size.Y, 1)))
	draw.ApproxBiLinear.Scale(to, to.Bounds(), from, from.Bounds(), draw.Src, nil)
	var out bytes.Buffer
	if lossless && png.Encode(&out, to) == nil && out.Len() <= maxImageBytes {
		return &squadv1.Image{MediaType: "image/png", Data: out.Bytes()}, nil
	}
	out.Reset()
	if err := jpeg.Encode(&out, to, nil); err != nil || out.Len() > maxImageBytes {
		return nil, fmt.Errorf("it does not fit in %d MiB; make a smaller copy and read that", maxImageBytes>>20)
	}
	return &squadv1.Image{MediaType: "image/jpeg", Data: out.Bytes()}, nil
}
