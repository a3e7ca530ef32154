package mcp

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/squadplane/squad/plane/internal/core/secret"
	"github.com/squadplane/squad/plane/internal/core/settings"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	maxServers   = 200
	maxName      = 32
	usualTimeout = 5 * time.Minute

	streamable = "http"
	sse        = "sse"
)

var (
	// A name never has two underscores together, so a tool's name shows which server it belongs to.
	validName = regexp.MustCompile(`^[a-z][a-z0-9]*([-_][a-z0-9]+)*$`)
	variable  = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	verbs     = []string{"add", "login", "logout", "drop", "forget"}
)

func check(next *squadv1.Settings) error {
	if len(next.GetMcp()) > maxServers {
		return fmt.Errorf("mcp: the shelf holds up to %d servers; forget some", maxServers)
	}
	taken := map[string]string{}
	for _, name := range shelved(next) {
		if !validName.MatchString(name) || len(name) > maxName || slices.Contains(verbs, name) {
			return fmt.Errorf("mcp: %.64q cannot be a server's name: use up to %d small letters, digits and single hyphens, starting with a letter, and none of %s",
				name, maxName, strings.Join(verbs, ", "))
		}
		if twin := taken[loginSecret(name)]; twin != "" {
			return fmt.Errorf("mcp: the names %s and %s are too alike; pick another", twin, name)
		}
		taken[loginSecret(name)] = name
		if err := checkServer(next.GetMcp()[name]); err != nil {
			return fmt.Errorf("mcp.%s: %w", name, err)
		}
	}
	for agent, own := range next.GetAgents() {
		for _, name := range own.GetMcp() {
			if next.GetMcp()[name] == nil {
				return fmt.Errorf("agents.%s.mcp: %.64q would not be on the shelf; add it first, or remove it from both with /mcp forget", agent, name)
			}
		}
	}
	return nil
}

func checkServer(def *squadv1.McpServerSettings) error {
	if _, err := timeout(def); err != nil {
		return err
	}
	switch {
	case (def.GetUrl() == "") == (def.GetCommand() == ""):
		return errors.New("give it a url or a command, and not both")
	case def.GetUrl() != "":
		return checkRemote(def)
	case def.GetKey()+def.GetClientId()+def.GetClientKey()+def.GetTransport() != "" || len(def.GetHeaders()) > 0:
		return errors.New("key, headers, transport and logins are for a server with a url; " + keyedGrant)
	}
	for name := range def.GetEnv() {
		if !variable.MatchString(name) {
			return fmt.Errorf("env: %.40q is not a variable's name", name)
		}
	}
	if _, found := withoutSecrets(def); len(found) > 0 {
		return fmt.Errorf("%s looks like a secret; %s, and write %q here if the server insists on a value", found[0], keyedGrant, placeholder)
	}
	return nil
}

func checkRemote(def *squadv1.McpServerSettings) error {
	switch u, err := url.Parse(def.GetUrl()); {
	case err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Hostname() == "":
		return errors.New("url must be an http or https address, like https://mcp.example.com/mcp")
	case u.User != nil || strings.Contains(def.GetUrl(), "${"):
		return errors.New("url cannot carry a user, a password or a ${variable}; a secret goes in key or headers")
	case len(def.GetArgs())+len(def.GetEnv()) > 0:
		return errors.New("args and env are for a server with a command")
	case !slices.Contains([]string{"", streamable, sse}, transport(def)):
		return fmt.Errorf("transport is %q or %q", streamable, sse)
	case def.GetCallbackPort() < 0 || def.GetCallbackPort() > 65535:
		return errors.New("callback_port is from 1 to 65535")
	}
	for _, name := range slices.Sorted(maps.Keys(def.GetHeaders())) {
		switch value := def.GetHeaders()[name]; {
		case !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value):
			return fmt.Errorf("headers: %.40q is not a header's name, or its value is not one line", name)
		case strings.Count(value, "${") != min(1, len(reference.FindAllString(value, -1))):
			return fmt.Errorf("headers.%s: a header can name one secret, as ${NAME}", name)
		case writtenOut(name, value):
			return fmt.Errorf("headers.%s looks like a secret; store it with `squad key set NAME`, and write ${NAME} in its place", name)
		}
	}
	for _, name := range secretsOf(def) {
		if _, err := secret.Name(name); err != nil {
			return err
		}
	}
	return nil
}

func transport(def *squadv1.McpServerSettings) string {
	return strings.ToLower(strings.TrimSpace(def.GetTransport()))
}

func timeout(def *squadv1.McpServerSettings) (time.Duration, error) {
	return settings.Duration("timeout", def.GetTimeout(), usualTimeout)
}

// target is a server's address or command line, for people. The query can contain a token, and is
// left out.
func target(def *squadv1.McpServerSettings) string {
	address, _, _ := strings.Cut(def.GetUrl(), "?")
	words := append([]string{def.GetCommand()}, def.GetArgs()...)
	for i, word := range words {
		if strings.ContainsAny(word, " \t\n\"'") {
			words[i] = strconv.Quote(word)
		}
	}
	return cmp.Or(address, strings.Join(words, " "))
}
