// Package postgres runs a real PostgreSQL server for tests, from the programs on PATH.
package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5"
)

// nobody runs the server for root, whom PostgreSQL refuses.
const nobody = 65534

// Server listens only on a socket in its own temporary folder.
type Server struct{ dir string }

// New creates a server and starts it.
func New(ctx context.Context) (*Server, error) {
	dir, err := os.MkdirTemp("", "belay-postgres-")
	if err == nil && os.Getuid() == 0 {
		err = os.Chown(dir, nobody, nobody)
	}
	if err != nil {
		return nil, err
	}
	s := &Server{dir}
	if err := s.run(ctx, "initdb", "--username=belay", "--auth=trust", "--no-sync", "--no-locale", "--encoding=UTF8"); err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return s, s.Start(ctx)
}

// Start starts a stopped server, and returns once it takes connections.
func (s *Server) Start(ctx context.Context) error {
	return s.run(ctx, "pg_ctl", "start", "--log=log", "--options=-c listen_addresses='' -c unix_socket_directories="+s.dir)
}

// Stop stops the server as a crash would.
func (s *Server) Stop(ctx context.Context) error {
	return s.run(ctx, "pg_ctl", "stop", "--mode=immediate")
}

// Close stops the server and removes its data.
func (s *Server) Close(ctx context.Context) error {
	return errors.Join(s.Stop(ctx), os.RemoveAll(s.dir))
}

// NewDatabase returns the URL of an empty database.
func (s *Server) NewDatabase(ctx context.Context) (string, error) {
	conn, err := pgx.Connect(ctx, s.url("postgres"))
	if err != nil {
		return "", err
	}
	name := "test_" + strings.ToLower(rand.Text())
	_, err = conn.Exec(ctx, "CREATE DATABASE "+name)
	return s.url(name), errors.Join(err, conn.Close(ctx))
}

func (s *Server) url(database string) string {
	return "postgres://belay@/" + database + "?port=5432&host=" + s.dir
}

func (s *Server) run(ctx context.Context, program string, args ...string) error {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env = s.dir, []string{"PATH=" + os.Getenv("PATH"), "PGDATA=" + filepath.Join(s.dir, "data")}
	if os.Getuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s, which `make test` puts on PATH: %w: %s", program, err, out)
	}
	return nil
}
