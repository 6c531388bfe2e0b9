package protocol

// VersionPath is where the gateway serves the manager's Version.
const VersionPath = "/v1/version"

// Version says which build of Belay a manager is.
type Version struct {
	Version string `json:"version"`
}
