package sshdial

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/shlex"

	"github.com/squadplane/squad/plane/internal/base/text"
)

// Aliases returns the names on the Host lines of an SSH config and of the files that it includes,
// less the patterns. A name may come twice.
func Aliases(config string) ([]string, error) { return aliases(config, map[string]bool{}) }

func aliases(config string, read map[string]bool) (names []string, _ error) {
	if info, err := os.Stat(config); read[config] || err == nil && !info.Mode().IsRegular() {
		return nil, nil
	}
	read[config] = true
	saved, err := os.ReadFile(config)
	if err != nil {
		return nil, err
	}
	content, err := text.Decode(saved)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", config, err)
	}
	for line := range strings.Lines(content) {
		line = strings.TrimSpace(line) + " "
		end := strings.IndexAny(line, " \t=")
		words, _ := shlex.Split(strings.TrimLeft(line[end:], " \t=")) // ssh reports a broken line
		for _, word := range words {
			switch strings.ToLower(line[:end]) {
			case "host":
				if !strings.ContainsAny(word, "*?!") {
					names = append(names, word)
				}
			case "include":
				if word = Expand(word); !filepath.IsAbs(word) {
					word = Expand("~/.ssh/" + word)
				}
				files, _ := filepath.Glob(word) // a broken pattern matches nothing
				for _, file := range files {
					more, err := aliases(file, read)
					if err != nil {
						return nil, err
					}
					names = append(names, more...)
				}
			}
		}
	}
	return names, nil
}
