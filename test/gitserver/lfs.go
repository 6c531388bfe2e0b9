package gitserver

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
)

// lfsFunction lets a script say "lfs FILE...". That moves files to the server's LFS store, and leaves their pointers.
const lfsFunction = `lfs() {
	mkdir -p .git/lfs
	for file; do
		oid=$(sha256sum <"$file" | cut -d' ' -f1) size=$(wc -c <"$file")
		mv "$file" .git/lfs/$oid
		printf 'version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n' $oid $size >"$file"
		echo "$file filter=lfs diff=lfs merge=lfs -text" >>.gitattributes
	done
}
`

// lfsBatch is both the request and the response of the LFS batch API.
type lfsBatch struct {
	Operation string      `json:"operation,omitempty"`
	Objects   []lfsObject `json:"objects"`
}

type lfsObject struct {
	OID     string             `json:"oid"`
	Size    int64              `json:"size"`
	Actions map[string]lfsLink `json:"actions,omitempty"`
	Error   *lfsError          `json:"error,omitempty"`
}

type lfsLink struct {
	Href   string            `json:"href"`
	Header map[string]string `json:"header,omitempty"`
}

type lfsError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (r *Repository) lfsPath(oid string) string {
	return filepath.Join(r.Dir, ".git/lfs", filepath.Base(oid))
}

// LFSURL is the address of the repository's LFS API.
func (r *Repository) LFSURL() string { return r.URL + ".git/info/lfs" }

func (r *Repository) routeLFS(mux *http.ServeMux) {
	prefix := "/" + r.name + ".git/info/lfs/objects/"
	mux.HandleFunc("POST "+prefix+"batch", r.answerBatch)
	mux.HandleFunc("GET "+prefix+"{oid}", func(w http.ResponseWriter, request *http.Request) {
		http.ServeFile(w, request, r.lfsPath(request.PathValue("oid")))
	})
	mux.HandleFunc("PUT "+prefix+"{oid}", func(w http.ResponseWriter, request *http.Request) {
		content, err := io.ReadAll(request.Body)
		if err == nil {
			err = os.MkdirAll(filepath.Join(r.Dir, ".git/lfs"), 0o700)
		}
		if err == nil {
			err = os.WriteFile(r.lfsPath(request.PathValue("oid")), content, 0o600)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})
}

func (r *Repository) answerBatch(w http.ResponseWriter, request *http.Request) {
	var batch lfsBatch
	if err := json.NewDecoder(request.Body).Decode(&batch); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	for i, object := range batch.Objects {
		if _, err := os.Stat(r.lfsPath(object.OID)); err != nil && batch.Operation == "download" {
			batch.Objects[i].Error = &lfsError{Code: http.StatusNotFound, Message: "Object does not exist"}
			continue
		}
		link := lfsLink{Href: r.LFSURL() + "/objects/" + object.OID}
		if login := request.Header.Get("Authorization"); login != "" {
			link.Header = map[string]string{"Authorization": login}
		}
		batch.Objects[i].Actions = map[string]lfsLink{batch.Operation: link}
	}
	w.Header().Set("Content-Type", "application/vnd.git-lfs+json")
	_ = json.NewEncoder(w).Encode(lfsBatch{Objects: batch.Objects})
}
