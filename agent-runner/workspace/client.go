package workspace

import (
	"context"

	"belay.dev/belay/agent-runner/process"
	"belay.dev/belay/agent-runner/redact"
)

// Git runs git as the clone does, for other work on the same repository. Its errors say what git said, and are
// a LastingError where trying again cannot help.
type Git struct {
	clone  Clone
	access access
}

// NewGit ties the Secret in secretDir to the server in url. It runs git in the folder private, and writes there.
func NewGit(url, secretDir, private string, env []string, secrets *redact.Secrets) (Git, error) {
	clone := Clone{URL: url, Dir: private, SecretDir: secretDir, Env: env, Secrets: secrets}
	access, err := clone.newAccess(private)
	return Git{clone: clone, access: access}, err
}

// Local runs git without the Secret. The command's Args leave the program's name out.
func (g Git) Local(ctx context.Context, command process.Command) error {
	_, err := g.clone.runGit(ctx, access{}, command)
	return err
}

// Remote runs git with the Secret.
func (g Git) Remote(ctx context.Context, command process.Command) error {
	_, err := g.clone.runGit(ctx, g.access, command)
	return err
}
