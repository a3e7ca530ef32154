package cli

import (
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/squadplane/squad/console/internal/tty"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

func configCommand() *command {
	return &command{
		name: "config", args: "get|set|unset|export|apply", summary: "Read and change the plane's settings",
		detail: "A key is a dotted TOML key, such as sandbox.memory. A change is all or nothing.",
		sub: []*command{
			{name: "get", args: "[KEY]", summary: "Print a value or a table that has been set", most: 1, run: runConfigGet},
			{name: "set", args: "KEY VALUE", summary: "Set one value", least: 2, most: unlimited, run: runConfigSet},
			{name: "unset", args: "KEY…", summary: "Return values to their defaults", least: 1, most: unlimited, run: runConfigUnset},
			{
				name: "export", summary: "Print everything that has been set, as TOML", run: runConfigExport,
				flags: []cli.Flag{option("only", "just this `TABLE`, such as runbooks")},
			},
			{name: "apply", args: "FILE|-", summary: "Merge a TOML file into the settings", least: 1, most: 1, run: runConfigApply},
		},
	}
}

func runConfigGet(s *session) error { return printSettings(s, s.arg(0)) }

func printSettings(s *session, key string) error {
	r, err := s.plane.ExportSettings(s.ctx, &pb.ExportSettingsRequest{Key: key})
	return s.answer(err, r, r.GetText())
}

func runConfigExport(s *session) error {
	if only := s.flag.String("only"); !s.json || only != "" {
		return printSettings(s, only)
	}
	r, err := s.plane.GetSettings(s.ctx, &pb.GetSettingsRequest{})
	if err == nil {
		s.out.message(r.GetSettings())
	}
	return err
}

func runConfigSet(s *session) error {
	r, err := s.plane.SetSetting(s.ctx, &pb.SetSettingRequest{Key: s.arg(0), Value: strings.Join(s.args[1:], " ")})
	return s.conclude(err, r, "Set %s.", s.arg(0))
}

func runConfigUnset(s *session) error {
	r, err := s.plane.UpdateSettings(s.ctx, &pb.UpdateSettingsRequest{Unset: s.args})
	return s.conclude(err, r, "Unset %s.", strings.Join(s.args, ", "))
}

// readInput reads the file at path, or standard input for "-".
func readInput(path string) (_ []byte, err error) {
	file := os.Stdin
	if path != "-" {
		if file, err = os.Open(path); err != nil {
			return nil, err
		}
		defer file.Close()
	}
	return tty.ReadAll(file)
}

func runConfigApply(s *session) error {
	toml, err := readInput(s.arg(0))
	if err != nil {
		return err
	}
	r, err := s.plane.ApplySettings(s.ctx, &pb.ApplySettingsRequest{Toml: toml})
	return s.conclude(err, r, "Applied the settings.")
}
