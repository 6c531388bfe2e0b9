package media

import (
	"bytes"
	"image"

	"github.com/bep/imagemeta"
	"golang.org/x/image/draw"
	"golang.org/x/image/math/f64"
)

// A camera stores its pixels as its sensor saw them, and notes in the Exif data how it was held. Providers pass that
// over, and scaling loses it, so the pixels themselves are turned.

// An orientation is Exif's number for how a photo is to be turned or mirrored.
type orientation uint16

const (
	upright orientation = 1
	// From firstSideways on, width and height change places.
	firstSideways   orientation = 5
	lastOrientation orientation = 8
)

// orientationOf takes any other format, and a JPEG with damaged Exif data, for upright.
func orientationOf(content []byte) orientation {
	found := upright
	_, _ = imagemeta.Decode(imagemeta.Options{
		R: bytes.NewReader(content), ImageFormat: imagemeta.JPEG, Sources: imagemeta.EXIF,
		HandleTag: func(tag imagemeta.TagInfo) error {
			value, isNumber := tag.Value.(uint16)
			if tag.Tag == "Orientation" && isNumber && value > 0 && orientation(value) <= lastOrientation {
				found = orientation(value)
			}
			return nil
		},
	})
	return found
}

// size returns the size that a picture has once it is turned.
func (o orientation) size(stored image.Point) image.Point {
	if o >= firstSideways {
		return image.Pt(stored.Y, stored.X)
	}
	return stored
}

// turn returns a picture as it is meant to be seen.
func (o orientation) turn(picture image.Image) image.Image {
	if o == upright {
		return picture
	}
	stored := picture.Bounds()
	width, height := float64(stored.Dx()), float64(stored.Dy())
	// Each matrix takes a stored pixel to its place.
	matrices := map[orientation]f64.Aff3{
		2: {-1, 0, width, 0, 1, 0},
		3: {-1, 0, width, 0, -1, height},
		4: {1, 0, 0, 0, -1, height},
		5: {0, 1, 0, 1, 0, 0},
		6: {0, -1, height, 1, 0, 0},
		7: {0, -1, height, -1, 0, width},
		8: {0, 1, 0, -1, 0, width},
	}
	turned := image.NewRGBA(image.Rectangle{Max: o.size(stored.Size())})
	draw.NearestNeighbor.Transform(turned, matrices[o], picture, stored, draw.Src, nil)
	return turned
}
