// Package mcptools offers the tools of Model Context Protocol servers to an agent.
package mcptools

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/sync/errgroup"

	"belay.dev/belay/agent-runner/clip"
	"belay.dev/belay/agent-runner/media"
	"belay.dev/belay/agent-runner/process"
	"belay.dev/belay/agent-runner/provider"
	"belay.dev/belay/agent-runner/redact"
	"belay.dev/belay/agent-runner/toolargs"
	"belay.dev/belay/agent-runner/tools"
	"belay.dev/belay/agent-runner/volume"
	"belay.dev/belay/internal/protocol"
)

const (
	// maxTools leaves room for the built-in tools within the 128 that OpenAI takes.
	maxTools       = 112
	maxName        = 64
	maxDescription = 8 << 10
)

// Host is what servers get from the Pod.
type Host struct {
	Processes *process.Group
	// Env holds the values of headers that come from Secrets.
	Env     []string
	Secrets *redact.Secrets
	// Outputs keeps the results that are too long to be shown. It may be nil.
	Outputs *tools.Outputs
	// Log gets the standard error of the servers that are started here.
	Log io.Writer
}

// Servers are one task's connections.
type Servers struct {
	Tools []tools.Tool
	// RequireApproval are the names, as the model knows them, of the Tools that wait for a person.
	RequireApproval []string

	servers []*server
}

// ServerError says that a server cannot be used as the agent describes it.
type ServerError struct {
	Server string
	Cause  error
}

func (e *ServerError) Error() string { return fmt.Sprintf("MCP server %q: %v", e.Server, e.Cause) }

// Connect returns once all the agent's servers have listed their tools.
func Connect(ctx context.Context, agent protocol.Agent, host Host) (*Servers, error) {
	all := &Servers{}
	listed := make([]map[string]*mcp.Tool, len(agent.MCPServers))
	group, ctx := errgroup.WithContext(ctx)
	for i, spec := range agent.MCPServers {
		s := &server{MCPServer: spec, host: host}
		all.servers = append(all.servers, s)
		group.Go(func() (err error) {
			listed[i], err = s.list(ctx)
			if err != nil {
				return &ServerError{s.Name, err}
			}
			return nil
		})
	}
	err := group.Wait()
	for i, s := range all.servers {
		if err == nil {
			cause := all.add(s, listed[i], agent.RequireApproval)
			if cause != nil {
				err = &ServerError{s.Name, cause}
			}
		}
	}
	if err != nil {
		all.Close()
		return nil, err
	}
	return all, nil
}

// Close ends the connections. It does not wait for the servers to answer.
func (all *Servers) Close() {
	for _, s := range all.servers {
		s.disconnect()
	}
}

// add takes a server's tools in order of name, so that a resume offers the same list.
func (all *Servers) add(s *server, listed map[string]*mcp.Tool, approvals []string) error {
	prefix, offered := "mcp__"+s.Name, slices.Sorted(maps.Keys(listed))
	// A misspelt name must not pass, least of all one that was to need approval.
	named := slices.Clone(s.Tools)
	for _, entry := range approvals {
		name, isOurs := strings.CutPrefix(entry, prefix+"__")
		isRewrittenName := func(tool string) bool { return toolName(prefix+"__"+tool) == entry }
		if isOurs && !slices.ContainsFunc(offered, isRewrittenName) {
			named = append(named, name)
		}
	}
	for _, name := range named {
		if listed[name] == nil {
			return fmt.Errorf("it has no tool %q; its tools are %.600s", name, strings.Join(offered, ", "))
		}
	}
	for _, name := range offered {
		if len(s.Tools) > 0 && !slices.Contains(s.Tools, name) {
			continue
		}
		tool, full := listed[name], prefix+"__"+name
		secrets := s.host.Secrets.Values()
		schema, err := portableSchema(tool.InputSchema, secrets)
		if err != nil {
			return fmt.Errorf("tool %q: %w", name, err)
		}
		if slices.Contains(approvals, prefix) || slices.Contains(approvals, full) {
			all.RequireApproval = append(all.RequireApproval, toolName(full))
		}
		description := clip.Text(secrets.String(cmp.Or(tool.Description, tool.Title, name)))
		run := func(ctx context.Context, input json.RawMessage) (string, error) {
			return s.run(ctx, name, toolargs.Conform(schema, input))
		}
		// A server's hint that a tool only reads is not trusted with running it twice.
		all.Tools = append(all.Tools, tools.Tool{
			Name: toolName(full), Schema: schema,
			Description: protocol.Cut(description, maxDescription),
			Run:         tools.Guard(s.host.Secrets, s.host.Outputs, run),
		})
	}
	if len(all.Tools) > maxTools {
		return fmt.Errorf("with it the agent has %d MCP tools, and the limit is %d; list those it needs in tools",
			len(all.Tools), maxTools)
	}
	return nil
}

// run makes a call, and returns its result once the files that the server wrote are on disk.
func (s *server) run(ctx context.Context, tool string, input json.RawMessage) (text string, err error) {
	result, err := s.call(ctx, tool, input)
	if err == nil {
		text, err = s.describe(ctx, result)
	}
	if s.URL == "" {
		err = errors.Join(err, volume.Sync(s.host.Processes.Dir()))
	}
	return text, err
}

// toolName returns a name that every provider takes. It depends on no other tool's.
func toolName(name string) string {
	portable := provider.PortableName(name)
	if len(name) <= maxName && portable == name {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%.55s_%x", portable, sum[:4])
}

// describe returns a result's text, with a line for each part that is not text.
func (s *server) describe(ctx context.Context, result *mcp.CallToolResult) (string, error) {
	// The bytes say what they are, since a provider refuses an image that is labelled wrongly.
	binary := func(label string, data []byte) string {
		if media.TypeOf(data) == "" {
			return fmt.Sprintf("[%d bytes of %s, which cannot be shown]", len(data), cmp.Or(label, "data"))
		}
		return s.host.Outputs.Attach(ctx, s.host.Secrets.Values(), data, result.IsError)
	}
	var parts []string
	for _, content := range result.Content {
		switch c := content.(type) {
		case *mcp.TextContent:
			parts = append(parts, c.Text)
		case *mcp.ImageContent:
			parts = append(parts, binary(c.MIMEType, c.Data))
		case *mcp.AudioContent:
			parts = append(parts, binary(c.MIMEType, c.Data))
		case *mcp.ResourceLink:
			parts = append(parts, fmt.Sprintf("[link to %s: %s]", c.URI, cmp.Or(c.Description, c.Name)))
		case *mcp.EmbeddedResource:
			r := c.Resource
			if r != nil {
				parts = append(parts, fmt.Sprintf("[%s]\n%s", r.URI, cmp.Or(r.Text, binary(r.MIMEType, r.Blob))))
			}
		}
	}
	if len(parts) == 0 && result.StructuredContent != nil {
		structured, err := json.Marshal(result.StructuredContent)
		if err != nil {
			return "", err
		}
		parts = append(parts, string(structured))
	}
	if result.IsError {
		return "", errors.New(cmp.Or(strings.Join(parts, "\n"), "the tool failed and did not say why"))
	}
	return strings.Join(parts, "\n"), nil
}
