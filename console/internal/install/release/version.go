package release

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/mod/semver"
)

// Compare orders two versions as cmp.Compare does. It is 0 if either has no place in an order, as
// with a bare commit id.
func Compare(a, b string) int {
	tagA, commitsA := describe(a)
	tagB, commitsB := describe(b)
	if !semver.IsValid(tagA) || !semver.IsValid(tagB) {
		return 0
	}
	return cmp.Or(semver.Compare(tagA, tagB), cmp.Compare(commitsA, commitsB))
}

// describe reads what `git describe` writes: v1.2.0-3-gabc1234 is three commits after v1.2.0, where
// semver would put it before.
func describe(version string) (tag string, commits int) {
	tag = strings.TrimSuffix(version, "-dirty")
	if m := regexp.MustCompile(`^(.+)-(\d+)-g[0-9a-f]+$`).FindStringSubmatch(tag); m != nil {
		tag = m[1]
		commits, _ = strconv.Atoi(m[2]) // digits
	}
	if strings.Contains(tag, ".") { // a commit id can be all digits
		tag = "v" + strings.TrimPrefix(tag, "v")
	}
	return tag, commits
}

// Skew returns advice on which side to update, or "" if both are of the same release.
func Skew(client, plane string) string {
	switch order := Compare(client, plane); {
	case client == plane || plane == "":
		return ""
	case order > 0:
		return fmt.Sprintf("the plane (%s) is older than this squad (%s): update the plane, with squad update", plane, client)
	case order < 0:
		return fmt.Sprintf("this squad (%s) is older than the plane (%s): update this computer, with squad update", client, plane)
	}
	return fmt.Sprintf("this squad is %s and the plane is %s: squad update brings both to one release", client, plane)
}
