package plane

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/squadplane/squad/plane/planetest"
)

// declaration matches store.JSON[T]("name"), store.Proto[T]("name") and seen.New("name", …).
var declaration = regexp.MustCompile(`\b(?:(JSON|Proto)\[(.+?)\]|seen\.New)\("(\w+)"`)

// bucketReference lists the buckets that the source declares, by package.
func bucketReference(t *testing.T) string {
	t.Helper()
	var packages []string
	rows, owners := map[string][]string{}, map[string]string{}
	root := os.DirFS(planetest.Root())
	planetest.Must(t, fs.WalkDir(root, "plane", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, err := fs.ReadFile(root, path)
		for _, m := range declaration.FindAllStringSubmatch(string(source), -1) {
			pkg, encoding, value, name := filepath.Dir(path), m[1], m[2], m[3]
			if other, taken := owners[name]; taken {
				t.Errorf("%s and %s both declare the bucket %s", other, pkg, name)
			}
			owners[name] = pkg
			if rows[pkg] == nil {
				packages = append(packages, pkg)
			}
			switch encoding {
			case "":
				name = fmt.Sprintf("`%s`, `%[1]s_order`", name)
			case "Proto":
				name = fmt.Sprintf("`%s` (%s)", name, value[strings.Index(value, ".")+1:])
			default:
				name = "`" + name + "`"
			}
			rows[pkg] = append(rows[pkg], name)
		}
		return err
	}))
	doc := "| Package | Buckets |\n|---|---|\n"
	for _, pkg := range packages {
		doc += fmt.Sprintf("| [%s](../%[1]s) | %s |\n", pkg, strings.Join(rows[pkg], ", "))
	}
	return doc
}

func TestReferenceOfBuckets(t *testing.T) {
	const mark = "<!-- The rest is written by `make generate`. -->\n\n"
	path := filepath.Join(planetest.Root(), "docs", "store.md")
	doc, err := os.ReadFile(path)
	planetest.Must(t, err)
	prose, _, _ := strings.Cut(string(doc), mark)
	checkReference(t, "store.md", prose+mark+bucketReference(t))
}
