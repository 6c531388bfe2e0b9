package media

import (
	"bytes"
	"fmt"
	"image"
	"image/color"
	_ "image/gif" // This registers the format.
	"image/jpeg"
	"image/png"
	"math"

	"golang.org/x/image/draw"
	_ "golang.org/x/image/webp" // This registers the format.

	"belay.dev/belay/internal/protocol"
)

const (
	// maxEdge is the most pixels that Anthropic takes in a request with more than 20 images.
	maxEdge = 2000
	// maxPixels bounds the memory that decoding takes. A small file can describe an image of any size.
	maxPixels   = 50_000_000
	jpegQuality = 85
)

func prepareImage(content []byte, tokens int) (Piece, error) {
	header, format, err := image.DecodeConfig(bytes.NewReader(content))
	if err != nil {
		return Piece{}, fmt.Errorf("the image is damaged: %w", err)
	}
	area := int64(header.Width) * int64(header.Height)
	if area == 0 || area > maxPixels {
		return Piece{}, fmt.Errorf("the image has %d×%d pixels, and must have between 1 and %d million",
			header.Width, header.Height, maxPixels/1_000_000)
	}
	picture, _, err := image.Decode(bytes.NewReader(content))
	if err != nil {
		return Piece{}, fmt.Errorf("the image is damaged: %w", err)
	}

	held := orientationOf(content)
	whole := held.size(picture.Bounds().Size())
	size := fitted(whole, tokens)
	piece := Piece{Type: "image/" + format, Content: content, Tokens: protocol.ImageTokens(size.X, size.Y),
		About: fmt.Sprintf("an image of %d×%d pixels", whole.X, whole.Y)}
	if size != whole {
		piece.About += fmt.Sprintf(", shown at %d×%d", size.X, size.Y)
	}
	if format == "gif" {
		piece.About += ", without any animation"
	}
	// Not every server reads GIF and WebP.
	isCommon := piece.Type == typePNG || piece.Type == typeJPEG
	if isCommon && size == whole && held == upright && len(content) <= MaxBytes {
		return piece, nil
	}
	picture = held.turn(scaled(picture, held.size(size)))
	piece.Type, piece.Content, err = encode(picture, piece.Type == typeJPEG)
	return piece, err
}

// fitted returns the largest size of the same shape that is within the limits.
func fitted(whole image.Point, tokens int) image.Point {
	longest := max(whole.X, whole.Y)
	for edge := min(longest, maxEdge); ; edge-- {
		along := func(length int) int {
			return max(int(math.Round(float64(length)*float64(edge)/float64(longest))), 1)
		}
		size := image.Pt(along(whole.X), along(whole.Y))
		if edge == 1 || protocol.ImageTokens(size.X, size.Y) <= tokens {
			return size
		}
	}
}

// scaled shrinks by at most a half in each step, so that no thin line falls between the samples. The library's finer
// filters would need several times the memory of the image.
func scaled(picture image.Image, size image.Point) image.Image {
	for picture.Bounds().Size() != size {
		now := picture.Bounds()
		next := image.NewRGBA(image.Rect(0, 0, max(now.Dx()/2, size.X), max(now.Dy()/2, size.Y)))
		draw.ApproxBiLinear.Scale(next, next.Bounds(), picture, now, draw.Src, nil)
		picture = next
	}
	return picture
}

// encode prefers PNG, which keeps text sharp, for all but photos.
func encode(picture image.Image, isPhoto bool) (kind string, content []byte, err error) {
	var out bytes.Buffer
	if !isPhoto {
		err = png.Encode(&out, picture)
		if err != nil || out.Len() <= MaxBytes {
			return typePNG, out.Bytes(), err
		}
	}
	// JPEG has no transparency, and would show it as black.
	opaque := image.NewRGBA(picture.Bounds())
	draw.Draw(opaque, opaque.Bounds(), image.NewUniform(color.White), image.Point{}, draw.Src)
	draw.Draw(opaque, opaque.Bounds(), picture, picture.Bounds().Min, draw.Over)
	for quality := jpegQuality; ; quality /= 2 {
		out.Reset()
		err = jpeg.Encode(&out, opaque, &jpeg.Options{Quality: quality})
		if err != nil || out.Len() <= MaxBytes || quality <= 1 {
			return typeJPEG, out.Bytes(), err
		}
	}
}
