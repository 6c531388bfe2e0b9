package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/test/pictures"
	"belay.dev/belay/test/scripted"
)

// CameraShot is the image that the camera returns, together with a long log.
var CameraShot = pictures.Noise(200, 100)

// CameraWorkflow starts an MCP server with a camera, and returns the spec of a workflow whose task "look" has it,
// and no workspace.
func (s *Space) CameraWorkflow() string {
	GinkgoHelper()
	var log strings.Builder
	for line := 1; line <= 20000; line++ {
		fmt.Fprintln(&log, "frame", line)
	}
	camera := mcp.NewServer(&mcp.Implementation{Name: "camera"}, nil)
	camera.AddTool(&mcp.Tool{Name: "shoot", InputSchema: json.RawMessage(`{"type":"object"}`)},
		func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			// The label is wrong, as that of many a server is.
			shot := &mcp.ImageContent{MIMEType: "image/jpeg", Data: CameraShot}
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: log.String()}, shot}}, nil
		})
	listener, err := net.Listen("tcp", s.Host+":0")
	Expect(err).NotTo(HaveOccurred())
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return camera },
		&mcp.StreamableHTTPOptions{Stateless: true})
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	server.Start()
	DeferCleanup(server.Config.Close)
	return fmt.Sprintf("agents: [{name: a, tools: [AskUser, WebSearch], mcpServers: [{name: camera, url: %q}]}]\n"+
		"tasks: [{name: look, description: Look.}]", server.URL)
}

var keptText = regexp.MustCompile(`/\S+\.txt`)

// CameraLog returns the file that has the camera's log, or nothing if no call of it has returned.
func CameraLog(r *scripted.Request) string {
	for _, message := range r.Messages {
		for _, result := range message.Results {
			if keptText.MatchString(result.Text) {
				return keptText.FindString(result.Text)
			}
		}
	}
	return ""
}

// CameraModel takes a picture, gives one reply in between, and then reads the middle of the log.
func CameraModel(between scripted.Reply) scripted.Script {
	return func(r *scripted.Request) scripted.Reply {
		switch {
		case CameraLog(r) == "":
			return scripted.Use("mcp__camera__shoot", nil)
		case strings.Contains(r.Result(), "frame 1\n"):
			return between
		case strings.Contains(r.Result(), "frame 10000"):
			return scripted.Say("Seen.")
		}
		return scripted.Use("ReadOutput", scripted.Args{"file_path": CameraLog(r), "offset": 10000, "limit": 1})
	}
}

// ExpectCameraSeen checks that the last request had both the picture and the middle of the log.
func (s *Space) ExpectCameraSeen() {
	GinkgoHelper()
	calls := s.Model.Calls()
	last := calls[len(calls)-1]
	Expect(last.Media).To(HaveExactElements(HaveField("Content", CameraShot)))
	Expect(last.Result()).To(HavePrefix(" 10000\tframe 10000\n"))
}
