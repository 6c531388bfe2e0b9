package gitserver

import (
	"bytes"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"os/exec"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// StartSSH also serves over SSH, until the spec ends. It returns what a client needs.
func (s *Server) StartSSH() (url, privateKey, knownHosts string) {
	GinkgoHelper()
	_, key, err := ed25519.GenerateKey(nil)
	Expect(err).NotTo(HaveOccurred())
	signer, err := ssh.NewSignerFromKey(key)
	Expect(err).NotTo(HaveOccurred())
	block, err := ssh.MarshalPrivateKey(key, "")
	Expect(err).NotTo(HaveOccurred())
	config := &ssh.ServerConfig{PublicKeyCallback: func(_ ssh.ConnMetadata, offered ssh.PublicKey) (*ssh.Permissions, error) {
		s.Logins.Add(1)
		if !bytes.Equal(offered.Marshal(), signer.PublicKey().Marshal()) {
			return nil, errors.New("unknown key")
		}
		return &ssh.Permissions{}, nil
	}}
	config.AddHostKey(signer)
	listener, err := net.Listen("tcp", s.host+":0")
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(listener.Close)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go s.serveSSH(conn, config)
		}
	}()
	address := listener.Addr().String()
	return "ssh://git@" + address + "/repo", string(pem.EncodeToMemory(block)), knownhosts.Line([]string{address}, signer.PublicKey())
}

func (s *Server) serveSSH(conn net.Conn, config *ssh.ServerConfig) {
	_, channels, global, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(global)
	for offer := range channels {
		channel, requests, err := offer.Accept()
		if err != nil {
			return
		}
		for request := range requests {
			if _ = request.Reply(request.Type == "exec", nil); request.Type != "exec" {
				continue
			}
			var command struct{ Line string }
			_ = ssh.Unmarshal(request.Payload, &command) // An empty line is refused like any unknown command.
			status := struct{ Code uint32 }{}
			if s.runCommand(command.Line, channel) != nil {
				status.Code = 1
			}
			_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(status))
			_ = channel.Close()
		}
	}
}

// runCommand answers the commands that a forge does for a fetch and a push. The last sends git-lfs on to HTTP.
func (s *Server) runCommand(line string, channel ssh.Channel) error {
	program, arguments, _ := strings.Cut(line, " ")
	path, _, _ := strings.Cut(arguments, " ")
	found, ok := s.repositories.Load(strings.Trim(path, "'/"))
	if !ok {
		return errors.New("no such repository")
	}
	repository := found.(*Repository)
	switch program {
	case "git-upload-pack", "git-receive-pack":
		cmd := exec.Command("git", strings.TrimPrefix(program, "git-"), repository.Dir)
		cmd.Stdout, cmd.Env = channel, cleanEnv
		stdin, _ := cmd.StdinPipe()
		go func() { _, _ = io.Copy(stdin, channel) }()
		return cmd.Run()
	case "git-lfs-authenticate":
		login := "Basic " + base64.StdEncoding.EncodeToString([]byte(User+":"+Password))
		link := lfsLink{Href: repository.LFSURL(), Header: map[string]string{"Authorization": login}}
		return json.NewEncoder(channel).Encode(link)
	}
	return errors.New("no such command")
}
