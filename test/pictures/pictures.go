// Package pictures makes images and PDFs for tests.
package pictures

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"math/rand/v2"
	"strings"
)

// PNG returns a small file with a grey image. Images of other sizes have other bytes.
func PNG(width, height int) []byte {
	return encode(image.NewGray(image.Rect(0, 0, width, height)))
}

// Noise returns a PNG that takes about four bytes for each pixel.
func Noise(width, height int) []byte {
	picture := image.NewNRGBA(image.Rect(0, 0, width, height))
	_, _ = rand.NewChaCha8([32]byte{}).Read(picture.Pix)
	return encode(picture)
}

func encode(picture image.Image) []byte {
	var out bytes.Buffer
	_ = (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(&out, picture) // A buffer takes every write.
	return out.Bytes()
}

// PDF returns a document whose pages say "Page 1" and so on. padding is added to each, in bytes.
func PDF(pages, padding int) []byte {
	var kids []string
	objects := []string{"<< /Type /Catalog /Pages 2 0 R >>", "", "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>"}
	for page := 1; page <= pages; page++ {
		text := fmt.Sprintf("BT /F 24 Tf 72 720 Td (Page %d) Tj ET%s", page, strings.Repeat(" ", padding))
		objects = append(objects, fmt.Sprintf("<< /Length %d >>\nstream\n%s\nendstream", len(text), text))
		objects = append(objects, fmt.Sprintf("<< /Type /Page /Parent 2 0 R /Contents %d 0 R >>", len(objects)))
		kids = append(kids, fmt.Sprintf("%d 0 R", len(objects)))
	}
	objects[1] = fmt.Sprintf("<< /Type /Pages /Count %d /Kids [%s] /MediaBox [0 0 612 792] "+
		"/Resources << /Font << /F 3 0 R >> >> >>", pages, strings.Join(kids, " "))

	out := []byte("%PDF-1.4\n")
	table := fmt.Appendf(nil, "xref\n0 %d\n0000000000 65535 f \n", len(objects)+1)
	for i, object := range objects {
		table = fmt.Appendf(table, "%010d 00000 n \n", len(out))
		out = fmt.Appendf(out, "%d 0 obj\n%s\nendobj\n", i+1, object)
	}
	table = fmt.Appendf(table, "trailer\n<< /Size %d /Root 1 0 R >>\nstartxref\n%d\n%%%%EOF\n", len(objects)+1, len(out))
	return append(out, table...)
}
