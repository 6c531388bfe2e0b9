package looptest

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/snapshot"
)

// serveStore answers the requests for attachments.
func (g *Gateway) serveStore(w http.ResponseWriter, req *http.Request, path string, body []byte) (int, error) {
	switch path {
	case "packs":
		g.Packs = append(g.Packs, body)
		return 0, nil
	case "list":
		return handle(w, body, g.listPacks)
	}
	offset, _ := strconv.Atoi(req.URL.Query().Get("offset"))
	length, _ := strconv.Atoi(req.URL.Query().Get("length"))
	for _, pack := range g.Packs {
		if digestOf(pack) == strings.TrimPrefix(path, "packs/") {
			_, err := w.Write(pack[offset : offset+length])
			return 0, err
		}
	}
	return protocol.StatusPackMissing, nil
}

func (g *Gateway) listPacks(int64) (list protocol.PackList, status int) {
	for i, pack := range g.Packs {
		contents, _, err := snapshot.ReadContents(io.NewSectionReader(bytes.NewReader(pack), 0, int64(len(pack))))
		if err != nil {
			g.violate("pack %d is none: %v", i, err)
		}
		list.Packs = append(list.Packs, protocol.Pack{Number: int64(i + 1), Digest: digestOf(pack), Contents: contents})
	}
	return list, 0
}

func digestOf(pack []byte) string { return fmt.Sprintf("%x", sha256.Sum256(pack)) }
