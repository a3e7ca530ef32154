package mcp

import (
	"cmp"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	// placeholder replaces a secret in a command server's settings. Many servers refuse to start with
	// an empty value.
	placeholder = "set-by-the-proxy"
	keyedGrant  = "a command server gets no secret, so give its API's host a grant with a key"
)

var (
	// reference is how a header names a secret. Other clients put env: or input: before the name.
	reference = regexp.MustCompile(`\$\{(?:env:|input:)?([\w-]+)\}`)
	secretive = regexp.MustCompile(`(?i)(token|apikey|secret|password|passwd|authorization|cookie|(^|[_-])(key|pass|pat))$`)
	notWord   = regexp.MustCompile(`[^A-Za-z0-9]+`)
)

// ownSecret names a secret that the shelf stores for a server.
func ownSecret(server, purpose string) string {
	return strings.ToUpper(notWord.ReplaceAllString("mcp "+server, "_") + "__" + notWord.ReplaceAllString(purpose, "_"))
}

func loginSecret(server string) string { return ownSecret(server, "login") }

// referenced returns the secret that a header's value names, or "".
func referenced(value string) string {
	if m := reference.FindStringSubmatch(value); m != nil {
		return strings.ToUpper(strings.ReplaceAll(m[1], "-", "_"))
	}
	return ""
}

// secretsOf returns the names of the secrets that a server's settings refer to.
func secretsOf(def *squadv1.McpServerSettings) []string {
	names := []string{def.GetKey(), def.GetClientKey()}
	for _, header := range slices.Sorted(maps.Keys(def.GetHeaders())) {
		names = append(names, referenced(def.GetHeaders()[header]))
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

func (s *shelf) secretsInUse() (names []string) {
	for _, def := range s.Settings.Current().GetMcp() {
		names = append(names, secretsOf(def)...)
	}
	return names
}

// writtenOut reports whether a header contains a credential itself, rather than the name of a
// secret.
func writtenOut(header, value string) bool {
	return value != "" && !strings.Contains(value, "${") && (secretive.MatchString(header) || strings.HasPrefix(strings.ToLower(value), "bearer "))
}

// liftHeaders replaces the credentials written out in def's headers with names, and returns the
// secrets to store under them.
func liftHeaders(server string, def *squadv1.McpServerSettings) map[string]string {
	lifted := map[string]string{}
	for header, value := range def.GetHeaders() {
		if value = strings.TrimSpace(value); writtenOut(header, value) {
			// The scheme stays, so that an echo of the bare token is masked too.
			cut := 0
			if strings.HasSuffix(strings.ToLower(header), "authorization") {
				cut = strings.IndexByte(value, ' ') + 1
			}
			name := ownSecret(server, header)
			lifted[name], def.Headers[header] = value[cut:], value[:cut]+"${"+name+"}"
		}
	}
	return lifted
}

// looksSecret judges a variable or a flag by its name, and by whether its value is plainly harmless.
func looksSecret(name, value string) bool {
	if u, err := url.Parse(value); err == nil {
		if _, set := u.User.Password(); set {
			return true
		}
	}
	harmless := slices.Contains([]string{"", placeholder, "true", "false"}, value) || strings.ContainsAny(value[:1], "/~.-")
	return !harmless && (secretive.MatchString(name) || strings.Contains(strings.ToLower(value), "bearer "))
}

// withoutSecrets returns a command server with a placeholder for whatever looks like a secret, and
// says where those were.
func withoutSecrets(def *squadv1.McpServerSettings) (clean *squadv1.McpServerSettings, found []string) {
	clean = cmp.Or(proto.CloneOf(def), &squadv1.McpServerSettings{})
	for _, name := range slices.Sorted(maps.Keys(clean.GetEnv())) {
		if value := clean.GetEnv()[name]; looksSecret(name, value) || reference.MatchString(value) {
			clean.Env[name], found = placeholder, append(found, "env."+name)
		}
	}
	flag := ""
	for i, arg := range def.GetArgs() {
		if name, value, paired := strings.Cut(arg, "="); paired && !strings.Contains(name, ":") && looksSecret(name, value) {
			clean.Args[i], found = name+"="+placeholder, append(found, "the value of "+name)
		} else if looksSecret(flag, arg) {
			clean.Args[i], found = placeholder, append(found, strings.TrimSuffix("the argument "+flag, " "))
		}
		if flag = arg; !strings.HasPrefix(arg, "-") || strings.Contains(arg, "=") {
			flag = ""
		}
	}
	return clean, found
}
