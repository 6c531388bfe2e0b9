package merge

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"belay.dev/belay/agent-runner/clip"
	"belay.dev/belay/agent-runner/process"
)

// gitEnv keeps git from all settings but a pool's, from any repository around the scratch folder, and from the network.
func gitEnv(path, scratch string) []string {
	return []string{"PATH=" + path, "HOME=" + scratch, "GIT_CEILING_DIRECTORIES=" + filepath.Dir(scratch), "LC_ALL=C",
		"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null", "GIT_ATTR_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=none"}
}

// call is one run of git.
type call struct {
	args, env []string
	// input is standard input, unless inputFile names a file for that.
	input, inputFile string
	// accepts says which exit codes besides 0 are answers and no failures. It may be nil.
	accepts func(code int) bool
}

func foundOrNot(code int) bool { return code == 1 }

type output struct {
	text string
	code int
}

// fields splits what git prints with -z.
func (o output) fields() []string {
	return strings.FieldsFunc(o.text, func(r rune) bool { return r == 0 })
}

func (p *pass) git(c call) (output, error) {
	if c.inputFile == "" {
		c.inputFile = filepath.Join(p.scratch, "input")
		if err := os.WriteFile(c.inputFile, []byte(c.input), 0o600); err != nil {
			return output{}, err
		}
	}
	stdin, err := os.Open(c.inputFile)
	if err != nil {
		return output{}, err
	}
	defer func() { _ = stdin.Close() }()
	var stdout strings.Builder
	stderr := &clip.Buffer{Tail: 600}
	code, err := p.processes.Run(p.ctx, process.Command{
		Args: append([]string{"git"}, c.args...), Env: c.env, Stdin: stdin, Stdout: &stdout, Stderr: stderr,
	})
	switch {
	case err != nil:
		return output{}, fmt.Errorf("running git: %w", err)
	case code == 0, c.accepts != nil && c.accepts(code):
		return output{text: stdout.String(), code: code}, nil
	}
	return output{}, refuse("git exited with code %d: %s", code, strings.TrimSpace(stderr.String()))
}
