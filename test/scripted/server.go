package scripted

import (
	"bytes"
	"cmp"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// Options are the rules that a Server enforces beyond those of the wire format. Zero means no rule.
type Options struct {
	// Key is the only API key that is accepted.
	Key string `json:"key"`
	// NoSDKRetries refuses a request that an official SDK marks as its own retry.
	NoSDKRetries    bool `json:"noSDKRetries"`
	ContextWindow   int  `json:"contextWindow"`
	MaxOutputTokens int  `json:"maxOutputTokens"`
	// TextOnly refuses images and PDFs, and MaxImages more than so many.
	TextOnly  bool `json:"textOnly"`
	MaxImages int  `json:"maxImages"`
	// RequestsPerMinute, TokensPerMinute and Concurrency are enforced with 429.
	RequestsPerMinute int `json:"requestsPerMinute"`
	TokensPerMinute   int `json:"tokensPerMinute"`
	Concurrency       int `json:"concurrency"`
	// ForgetContent keeps prompts out of the log, so that a long run takes little memory.
	ForgetContent bool `json:"-"`
	// OnCall is called at the end of each call.
	OnCall func(Call) `json:"-"`
}

// Server is the model server. It finds the API from the end of the path, so any base URL will do.
type Server struct {
	// URL is the root of a server made by Start or Listen.
	URL string

	options Options
	http    *httptest.Server

	mu               sync.Mutex
	script           Script
	calls            []Call
	answered         map[string]bool
	requests, tokens bucket
	active, peak     int
}

// New returns a server to mount as a handler.
func New(script Script, options Options) *Server {
	return &Server{script: script, options: options, answered: map[string]bool{}}
}

// Start serves on a free loopback port until Close.
func Start(script Script, options Options) *Server {
	s := New(script, options)
	s.http = httptest.NewServer(s)
	s.URL = s.http.URL
	return s
}

// Listen serves on the listener until Close.
func Listen(listener net.Listener, script Script, options Options) *Server {
	s := New(script, options)
	s.http = &httptest.Server{Listener: listener, Config: &http.Server{Handler: s, ReadHeaderTimeout: time.Minute}}
	s.http.Start()
	s.URL = s.http.URL
	return s
}

// Close stops the server and breaks the replies that it holds.
func (s *Server) Close() { _ = s.http.Config.Close() }

// HangUp breaks off the calls that are under way, and goes on serving.
func (s *Server) HangUp() { s.http.CloseClientConnections() }

// BaseURL is the server's address as the API's official SDK takes it.
func (s *Server) BaseURL(api API) string {
	if api == Anthropic {
		return s.URL
	}
	return s.URL + "/v1"
}

// SetScript answers later calls from another script.
func (s *Server) SetScript(script Script) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.script = script
}

var (
	dialects  = map[API]dialect{Anthropic: anthropic{}, OpenAIResponses: responses{}, OpenAIChat: chat{}}
	endpoints = map[string]API{
		"/v1/messages": Anthropic, "/v1/messages/count_tokens": Anthropic,
		"/responses": OpenAIResponses, "/responses/input_tokens": OpenAIResponses,
		"/chat/completions": OpenAIChat,
	}
)

func countsTokens(path string) bool { return strings.HasSuffix(path, "_tokens") }

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	for suffix, api := range endpoints {
		if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, suffix) {
			s.serve(w, r, api)
			return
		}
	}
	writeError(w, anthropic{}, &Error{Status: http.StatusNotFound, Message: "Not found: " + r.Method + " " + r.URL.Path})
}

// maxRequestBytes is Anthropic's limit.
const maxRequestBytes = 32 << 20

func (s *Server) serve(w http.ResponseWriter, r *http.Request, api API) {
	call := Call{Start: time.Now(), Status: http.StatusOK}
	var body bytes.Buffer
	body.Grow(int(min(r.ContentLength, maxRequestBytes)) + bytes.MinRead)
	if _, err := body.ReadFrom(io.LimitReader(r.Body, maxRequestBytes+1)); err != nil {
		return
	}
	bearer := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	req := &Request{
		API: api, Path: r.URL.Path, Header: r.Header, Body: body.Bytes(),
		Key: cmp.Or(r.Header.Get("X-Api-Key"), bearer, r.Header.Get("Api-Key")),
	}
	d := dialects[api]
	reply := Reply{Error: s.parse(d, req)}
	if countsTokens(req.Path) && reply.Error == nil {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, encode(object{"input_tokens": req.InputTokens}))
		return
	}
	if reply.Error == nil {
		reply = s.enforce(d, req)
	}
	call.Request, call.Digest = req, digest(req.RunID, body.String())
	leave := func() {}
	if refusal := cmp.Or(reply.Error, reply.StreamError); refusal != nil {
		call.Refused = refusal.Message
	} else {
		leave = sync.OnceFunc(func() { s.leave(call.Usage.Output) })
		defer leave()
		s.mu.Lock()
		script := s.script
		s.mu.Unlock()
		reply = script(req).settled(req, call.Digest)
	}
	if call.Failed = reply.faulty(); reply.Error != nil {
		call.Status = reply.Error.Status
	} else {
		call.Usage = reply.Usage
	}
	defer s.log(call)()
	delivery{w: w, ctx: r.Context(), dialect: d, reply: reply, leave: leave}.send(req, call.Digest)
}

func (s *Server) parse(d dialect, req *Request) *Error {
	switch retries := req.Header.Get("X-Stainless-Retry-Count"); {
	case s.options.Key != "" && req.Key != s.options.Key:
		return &Error{Status: http.StatusUnauthorized, Code: "invalid_api_key", Message: "Incorrect API key provided: " + req.Key}
	case s.options.NoSDKRetries && retries != "" && retries != "0":
		return invalid("the SDK retried by itself: X-Stainless-Retry-Count is %s", retries)
	case len(req.Body) > maxRequestBytes:
		return &Error{Status: http.StatusRequestEntityTooLarge, Message: "Request exceeds the maximum size"}
	case !utf8.Valid(req.Body) || !gjson.ValidBytes(req.Body):
		return invalid("The request body is not valid JSON")
	}
	body := gjson.ParseBytes(req.Body)
	req.Model, req.Stream = body.Get("model").Str, body.Get("stream").Bool()
	if req.Model == "" {
		return invalid("model: Field required")
	}
	err := d.parse(req, body)
	req.InputTokens = max(tokens(req.size), 1)
	return err
}

// enforce applies the model's limits. Unless it returns a fault, the request has been admitted.
func (s *Server) enforce(d dialect, req *Request) Reply {
	if limit := s.options.MaxOutputTokens; limit > 0 && req.MaxTokens > limit {
		return Reply{Error: d.aboveCap(req, limit)}
	}
	if err := s.options.checkMedia(req); err != nil {
		return Reply{Error: err}
	}
	if window := s.options.ContextWindow; window > 0 && req.InputTokens > window {
		return d.overflow(req, window)
	}
	return Reply{Error: s.admit(req)}
}
