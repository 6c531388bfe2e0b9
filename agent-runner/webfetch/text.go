package webfetch

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/html/charset"
)

// toText returns HTML as Markdown, and other text as it is.
func toText(ctx context.Context, body []byte, contentType string, page *url.URL) (string, error) {
	sniffed := http.DetectContentType(body)
	mediaType, _, _ := mime.ParseMediaType(cmp.Or(contentType, sniffed))
	// As in a browser, a page that declares no character set and is not UTF-8 is taken for Windows-1252.
	encoding, _, certain := charset.DetermineEncoding(body, contentType)
	if certain || !utf8.Valid(withoutLastCharacter(body)) {
		body, _ = encoding.NewDecoder().Bytes(body)
	}
	isText := strings.HasPrefix(sniffed, "text/") || strings.HasPrefix(mediaType, "text/")
	switch {
	case !isText || bytes.IndexByte(body, 0) >= 0:
		return "", fmt.Errorf("the page is %s, which is not text", cmp.Or(mediaType, "data"))
	case mediaType == "text/html" || mediaType == "application/xhtml+xml":
		return toMarkdown(ctx, string(body), page)
	}
	return string(body), nil
}

// withoutLastCharacter drops a character that the limit on a page's size may have cut.
func withoutLastCharacter(body []byte) []byte {
	if len(body) < maxBody {
		return body
	}
	return bytes.TrimRightFunc(body, func(r rune) bool { return r == utf8.RuneError })
}

// inlineData is the content of an image that is in the page itself, of which a model can make nothing.
var inlineData = regexp.MustCompile(`\(data:[^()\s]{64,}`)

// toMarkdown gives up when ctx ends, which the library does not.
func toMarkdown(ctx context.Context, html string, page *url.URL) (string, error) {
	type result struct {
		text string
		err  error
	}
	done := make(chan result, 1)
	go func() {
		var r result
		defer func() {
			cause := recover()
			if cause != nil {
				r.err = fmt.Errorf("the page cannot be read: %v", cause)
			}
			done <- r
		}()
		r.text, r.err = convert(html, page)
	}()
	select {
	case r := <-done:
		return inlineData.ReplaceAllString(r.text, "(data:"), r.err
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}
