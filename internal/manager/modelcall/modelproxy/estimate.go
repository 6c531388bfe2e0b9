package modelproxy

import (
	"bytes"
	"encoding/base64"
	"image"
	_ "image/gif"  // This registers the format.
	_ "image/jpeg" // This registers the format.
	_ "image/png"  // This registers the format.
	"io"
	"net/http"
	"regexp"
	"strings"

	"belay.dev/belay/internal/protocol"
)

const (
	// shortestMedia is the length of the shortest string that is looked at. A shorter one counts for little anyway.
	shortestMedia = 128
	// bytesPerPage is a guess for a PDF that has its list of pages compressed.
	bytesPerPage = 50 << 10
)

// estimateInput returns about how many tokens a request has. An image or a PDF counts by its pixels or its pages,
// since its length in base64 can be hundreds of times that.
func estimateInput(body []byte) int64 {
	text, media := len(body), 0
	for part := range bytes.SplitSeq(body, []byte(`"`)) {
		if len(part) < shortestMedia {
			continue
		}
		tokens := mediaTokens(part)
		if tokens > 0 {
			text, media = text-len(part), media+tokens
		}
	}
	return int64(text/bytesPerToken + media)
}

// mediaTokens returns zero unless what stands between two quotes is an image or a PDF in base64, or a data URL of one.
func mediaTokens(encoded []byte) int {
	const signature = 24
	if bytes.HasPrefix(encoded, []byte("data:")) {
		_, encoded, _ = bytes.Cut(encoded, []byte(";base64,"))
	}
	start, err := base64.StdEncoding.AppendDecode(nil, encoded[:min(len(encoded), signature)])
	// A backslash shows that the quotes are within a text, such as a file that was read.
	if err != nil || bytes.IndexByte(encoded, '\\') >= 0 {
		return 0
	}
	content := base64.NewDecoder(base64.StdEncoding, bytes.NewReader(encoded))
	kind := http.DetectContentType(start)
	switch {
	case kind == protocol.TypePDF:
		return countPages(content) * protocol.PageTokens
	case !strings.HasPrefix(kind, "image/"):
		return 0
	}
	header, _, err := image.DecodeConfig(content)
	if err != nil {
		return protocol.MaxImageTokens
	}
	return min(protocol.ImageTokens(header.Width, header.Height), protocol.MaxImageTokens)
}

var pageObject = regexp.MustCompile(`/Type\s*/Page[^s]`)

// countPages reads a block at a time, and so may miss a page whose name spans two.
func countPages(pdf io.Reader) int {
	pages, size := 0, 0
	block := make([]byte, 256<<10)
	for {
		n, err := io.ReadFull(pdf, block)
		pages, size = pages+len(pageObject.FindAllIndex(block[:n], -1)), size+n
		if err != nil {
			break
		}
	}
	if pages == 0 {
		return 1 + size/bytesPerPage
	}
	return pages
}
