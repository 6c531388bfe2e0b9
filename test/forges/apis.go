package forges

import (
	"encoding/json"
	"net/http"
	"strings"

	. "github.com/onsi/gomega"

	"belay.dev/belay/test/gitserver"
)

func (f *Forge) gitHub() http.Handler {
	authorized := func(r *http.Request) bool { return r.Header.Get("Authorization") == "Bearer "+gitserver.Password }
	return described("github.yaml", "/api/v3", authorized, func(r *http.Request, body []byte) (int, any) {
		Expect(r.PathValue("owner") + "/" + r.PathValue("repo")).To(Equal(project))
		if r.Method == http.MethodGet {
			found := []object{}
			for _, pull := range f.PullRequests() {
				if !pull.Closed && !pull.FromFork && r.FormValue("head") == "team:"+pull.Branch {
					found = append(found, onGitHub(pull))
				}
			}
			return http.StatusOK, found
		}
		var wanted struct {
			Head, Base, Title, Body string
			Draft                   bool
		}
		Expect(json.Unmarshal(body, &wanted)).To(Succeed())
		pull := PullRequest{
			Branch: wanted.Head, Base: wanted.Base, Title: wanted.Title, Text: wanted.Body, Draft: wanted.Draft,
		}
		refusal := func(fault object) (int, any) {
			return http.StatusUnprocessableEntity,
				object{"message": "Validation Failed", "documentation_url": f.URL, "errors": []object{fault}}
		}
		if !f.hasBranches(pull) {
			return refusal(object{"resource": "PullRequest", "field": "base", "code": "invalid"})
		}
		pull, added := f.Add(pull)
		if !added {
			return refusal(object{"resource": "PullRequest", "code": "custom", "message": "A pull request already exists"})
		}
		return http.StatusCreated, onGitHub(pull)
	})
}

func onGitHub(pull PullRequest) object {
	end := func(branch string) object { return object{"label": "team:" + branch, "ref": branch, "sha": "0"} }
	return object{"id": pull.Number, "number": pull.Number, "state": "open", "title": pull.Title, "body": pull.Text,
		"html_url": pull.Page, "draft": pull.Draft, "head": end(pull.Branch), "base": end(pull.Base)}
}

func (f *Forge) gitLab() http.Handler {
	authorized := func(r *http.Request) bool { return r.Header.Get("Private-Token") == gitserver.Password }
	return described("gitlab.yaml", "/api/v4", authorized, func(r *http.Request, body []byte) (int, any) {
		Expect(r.PathValue("id")).To(Equal(project))
		if r.Method == http.MethodGet {
			found := []object{}
			for _, pull := range f.PullRequests() {
				inState := !pull.Closed || r.FormValue("state") != "opened"
				if inState && r.FormValue("source_branch") == pull.Branch {
					found = append(found, onGitLab(pull))
				}
			}
			return http.StatusOK, found
		}
		var wanted map[string]string
		Expect(json.Unmarshal(body, &wanted)).To(Succeed())
		pull := PullRequest{Branch: wanted["source_branch"], Base: wanted["target_branch"], Text: wanted["description"]}
		pull.Title, pull.Draft = strings.CutPrefix(wanted["title"], "Draft: ")
		if !f.hasBranches(pull) {
			return http.StatusBadRequest, object{"message": object{"target_branch": []string{"is invalid"}}}
		}
		pull, added := f.Add(pull)
		if !added {
			return http.StatusConflict, object{"message": []string{"Another open merge request already exists"}}
		}
		return http.StatusCreated, onGitLab(pull)
	})
}

func onGitLab(pull PullRequest) object {
	const own, fork = 1, 2
	source := own
	if pull.FromFork {
		source = fork
	}
	return object{"id": pull.Number, "iid": pull.Number, "project_id": own, "state": "opened", "title": pull.Title,
		"description": pull.Text, "web_url": pull.Page, "draft": pull.Draft, "source_branch": pull.Branch,
		"target_branch": pull.Base, "source_project_id": source, "target_project_id": own}
}
