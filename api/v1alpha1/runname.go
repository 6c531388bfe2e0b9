package v1alpha1

import (
	"crypto/sha256"
	"encoding/base32"
	"strings"
)

// RunName returns the name of a template's run. Equal seeds give equal names, and no text of a seed is in the name.
func RunName(template, seed string) string {
	const longestPrefix, hashLength = 40, 10
	sum := sha256.Sum256([]byte(template + "/" + seed))
	hash := strings.ToLower(base32.StdEncoding.EncodeToString(sum[:]))
	prefix := strings.TrimRight(template[:min(len(template), longestPrefix)], "-.")
	return prefix + "-" + hash[:hashLength]
}
