package workspace

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
)

// access is what each git command of a clone is given, so that it reaches the repository's server. A repository
// chooses the addresses of its submodules and of its LFS files, and a server those of its redirects. So the Secret is
// tied to the server in the workflow's own URL.
type access struct {
	// settings are git's, each as NAME=VALUE.
	settings []string
	env      []string
}

// passwordHelper is a credential helper that answers from the Secret's files. Once told that the password was
// refused it stays silent, or git-lfs would try that password for ever.
const passwordHelper = `!f() { case $1 in ` +
	`erase) : >"$BELAY_PRIVATE/refused" ;; ` +
	`get) test -e "$BELAY_PRIVATE/refused" || printf 'username=%s\npassword=%s\n' ` +
	`"$(cat "$BELAY_GIT/username" 2>/dev/null || echo git)" "$(cat "$BELAY_GIT/password")" ;; ` +
	`esac; }; f`

// sshConfig offers a key to one host. The files that ssh would have read come last, since they may name a proxy.
const sshConfig = `IdentitiesOnly yes
BatchMode yes
StrictHostKeyChecking yes
UserKnownHostsFile %q
Host %q
	IdentityFile %q
Host *
	Include ~/.ssh/config /etc/ssh/ssh_config
`

// newAccess hands the Secret to git without putting it in the clone. It writes to the folder private.
func (c Clone) newAccess(private string) (access, error) {
	a := access{env: []string{"BELAY_GIT=" + c.SecretDir, "BELAY_PRIVATE=" + private}}
	hasKey := exists(filepath.Join(c.SecretDir, "ssh-privatekey"))
	hasPassword := exists(filepath.Join(c.SecretDir, "password"))
	if exists(c.SecretDir) && !hasKey && !hasPassword {
		return a, lasting("the Git Secret has neither the key password nor ssh-privatekey")
	}
	server, err := ParseAddress(c.URL)
	if err != nil {
		return a, LastingError{err}
	}

	overHTTP := server.Scheme == "https" || server.Scheme == "http"
	website := server.Scheme + "://" + server.Host
	if !overHTTP {
		website = "https://" + strings.TrimSuffix(server.Host, ":"+server.Port())
	}
	if hasPassword {
		a.settings = append(a.settings, "credential."+website+".helper="+passwordHelper)
	}
	if hasKey {
		a.env = append(a.env, `GIT_SSH_COMMAND=ssh -F "$BELAY_PRIVATE/ssh_config"`)
		return a, c.writeSSHConfig(private, server.Hostname())
	}
	if overHTTP {
		// Submodules are often named by the SSH addresses that their authors use.
		for _, form := range []string{"git@%s:", "ssh://git@%s/"} {
			a.settings = append(a.settings, "url."+website+"/.insteadOf="+fmt.Sprintf(form, server.Hostname()))
		}
	}
	return a, nil
}

func (c Clone) writeSSHConfig(private, host string) error {
	knownHosts := filepath.Join(c.SecretDir, "known_hosts")
	if !exists(knownHosts) {
		return lasting("the Git Secret has ssh-privatekey but no known_hosts; " +
			"add the output of ssh-keyscan for the server")
	}
	key, err := os.ReadFile(filepath.Join(c.SecretDir, "ssh-privatekey"))
	if err != nil {
		return err
	}
	// ssh wants a key that only its user can read, and that ends in a newline.
	keyFile := filepath.Join(private, "key")
	if err := os.WriteFile(keyFile, append(key, '\n'), 0o600); err != nil {
		return err
	}
	config := fmt.Appendf(nil, sshConfig, knownHosts, host, keyFile)
	return os.WriteFile(filepath.Join(private, "ssh_config"), config, 0o600)
}

// ParseAddress reads a URL, or git's short form for SSH, "user@host:path".
func ParseAddress(address string) (*url.URL, error) {
	if strings.Contains(address, "://") {
		return url.Parse(address)
	}
	host, _, _ := strings.Cut(address, ":")
	// An IPv6 address has colons of its own, and is in brackets.
	if end := strings.Index(address, "]:"); end >= 0 && strings.Contains(host, "[") {
		host = address[:end+1]
	}
	parsed, err := url.Parse("ssh://" + host)
	if err == nil {
		parsed.Path = strings.TrimPrefix(address[len(host):], ":")
	}
	return parsed, err
}
