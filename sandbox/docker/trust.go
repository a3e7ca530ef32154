package docker

import "context"

const (
	authorityPath = "/.squad-ca.pem"
	// bundlePath is the system's store on Debian and Alpine, and is made on the others.
	bundlePath       = "/etc/ssl/certs/ca-certificates.crt"
	redHatBundlePath = "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"
)

// trustVariables point the language runtimes that have their own certificate store at ours.
var trustVariables = []string{
	"SSL_CERT_FILE=" + bundlePath, "CURL_CA_BUNDLE=" + bundlePath, "GIT_SSL_CAINFO=" + bundlePath,
	"REQUESTS_CA_BUNDLE=" + bundlePath, "AWS_CA_BUNDLE=" + bundlePath, "CARGO_HTTP_CAINFO=" + bundlePath,
	"NODE_EXTRA_CA_CERTS=" + authorityPath, "DENO_CERT=" + authorityPath,
	"NODE_USE_ENV_PROXY=1",
}

// bundle returns the image's certificate authorities, which tunnels still need, with the proxy's added.
func (e *engine) bundle(ctx context.Context, id, authority string) (string, error) {
	own, err := e.readFile(ctx, id, bundlePath)
	if err == nil && len(own) == 0 {
		own, err = e.readFile(ctx, id, redHatBundlePath)
	}
	return string(own) + "\n" + authority, err
}
