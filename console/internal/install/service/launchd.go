package service

import (
	"context"
	"fmt"
	"html"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/squadplane/squad/proto/statedir"
)

// launchd runs the plane as an agent of the user's background domain, which unlike the desktop's
// outlives a logout and is there over ssh.
type launchd struct{ *Service }

func (l launchd) domain() string { return "user/" + strconv.Itoa(os.Getuid()) }
func (l launchd) label() string  { return "local." + l.name() }
func (l launchd) target() string { return l.domain() + "/" + l.label() }

func (l launchd) path() (string, error) {
	home, err := os.UserHomeDir()
	return filepath.Join(home, "Library", "LaunchAgents", l.label()+".plist"), err
}

func (l launchd) plist() string {
	var argv, env strings.Builder
	for _, arg := range l.argv() {
		fmt.Fprintf(&argv, "\t\t<string>%s</string>\n", html.EscapeString(arg))
	}
	for _, pair := range l.Env {
		name, value, _ := strings.Cut(html.EscapeString(pair), "=")
		fmt.Fprintf(&env, "\t\t<key>%s</key><string>%s</string>\n", name, value)
	}
	return fmt.Sprintf(`<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<plist version="1.0">
<dict>
	<key>Label</key><string>%s</string>
	<key>ProgramArguments</key>
	<array>
%s	</array>
	<key>EnvironmentVariables</key>
	<dict>
%s	</dict>
	<key>LimitLoadToSessionType</key><string>Background</string>
	<key>RunAtLoad</key><true/>
	<key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
	<key>StandardErrorPath</key><string>%s</string>
</dict>
</plist>
`, l.label(), &argv, &env, html.EscapeString(l.logPath()))
}

func (l launchd) install(context.Context) (string, error) {
	path, err := l.path()
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("Installed the launchd agent %s; its log is %s.", l.label(), l.logPath()), define(path, l.plist())
}

func (l launchd) remove(context.Context) error {
	path, err := l.path()
	if err != nil {
		return err
	}
	return statedir.Remove(path)
}

func (l launchd) loaded(ctx context.Context) bool {
	_, err := run(ctx, "launchctl", "print", l.target())
	return err == nil
}

func (l launchd) start(ctx context.Context) error {
	path, err := l.path()
	if err == nil && !l.loaded(ctx) {
		_, err = run(ctx, "launchctl", "bootstrap", l.domain(), path)
	}
	if err == nil {
		_, err = run(ctx, "launchctl", "kickstart", l.target())
	}
	return err
}

func (l launchd) stop(ctx context.Context) error {
	if !l.loaded(ctx) {
		return nil
	}
	// bootout can return, even with an error, while the plane is still on its way out.
	_, err := run(ctx, "launchctl", "bootout", l.target())
	for l.loaded(ctx) {
		time.Sleep(100 * time.Millisecond)
	}
	if ctx.Err() != nil && err != nil {
		return err
	}
	return ctx.Err()
}

func (l launchd) pid(ctx context.Context) (pid int) {
	out, _ := run(ctx, "launchctl", "print", l.target())
	if m := regexp.MustCompile(`(?m)^\s*pid = (\d+)$`).FindStringSubmatch(out); m != nil {
		pid, _ = strconv.Atoi(m[1]) // digits
	}
	return pid
}

func (l launchd) log(ctx context.Context) string { return process(l).log(ctx) }
