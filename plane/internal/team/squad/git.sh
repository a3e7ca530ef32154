# The git that a squad runs. All of it runs in a sandbox, and none on the plane's host. A function's
# first argument is the checkout, relative to the workspace.

export GIT_TERMINAL_PROMPT=0 LC_ALL=C
# A git host on the plane's own loopback is reached through the proxy too.
export no_proxy= NO_PROXY=

git() { command git -c core.hooksPath=/dev/null -c core.quotePath=false -c color.ui=false -c commit.gpgSign=false "$@"; }
fail() { printf '%s\n' "$@" >&2; exit 1; }
has() { git rev-parse -q --verify "$1^{commit}" >/dev/null; }
loose() { git status --porcelain --untracked-files="${1:-normal}" | sed -n 1,40p; }

# main runs a function. What it says on stderr comes out only if it fails, so its stdout can be read.
main() {
	exec 3>&1
	said=$(
		exec 2>&1 >&3
		set -eo pipefail
		shopt -s inherit_errexit
		type -P git >/dev/null || fail "a squad needs git in the sandbox; add it with /install git"
		[ "$1" = clone ] || cd -- "./$2" 2>/dev/null || fail "the checkout, ~/workspace/$2, is gone; /squad round clones it again"
		"$@"
	)
	status=$?
	[ $status = 0 ] || printf '%s\n' "$said" >&2
	exit $status
}

# ready BRANCH [no]: the checkout is on the branch, with nothing uncommitted. "no" overlooks new files.
ready() {
	[ "$(git symbolic-ref -q HEAD)" = "refs/heads/$1" ] || fail "the checkout is not on its branch; finish what you are doing, and run: git switch $1"
	tidy "$2"
}

tidy() {
	local files
	files=$(loose "$1")
	[ -z "$files" ] || fail "these files are not committed; commit them, or delete or ignore what does not belong:" "$files"
}

# tip DIR BRANCH [no]
tip() {
	ready "$2" "$3"
	git rev-parse HEAD
}

# branch_tip DIR BRANCH
branch_tip() { git rev-parse --verify "refs/heads/$2^{commit}"; }

# clone DIR URL keeps a clone that is already there.
clone() {
	if [ -e "./$1" ]; then
		local origin
		origin=$(git --git-dir "./$1/.git" config remote.origin.url) || true
		origin=${origin%/}
		origin=${origin%.git} want=${2%.git}
		[ "${origin,,}" = "${want,,}" ] || fail "~/workspace/$1 is not a clone of $2; move it out of the way"
		return
	fi
	rm -rf .squad-clone
	git clone -q -- "$2" .squad-clone
	mv -- .squad-clone "./$1"
}

# branch_off BEFORE AFTER NUMBER START makes the first free branch of that form, and prints its number.
branch_off() {
	local n=$3
	while has "refs/heads/$1$n$2" || has "refs/remotes/origin/$1$n$2"; do n=$((n + 1)); done
	git checkout -q --no-track -b "$1$n$2" $4
	echo "$n"
}

# remote_round DIR BEFORE AFTER NUMBER URL [BASE] prints the round's number and its base.
remote_round() {
	tidy no
	git fetch -q --prune -- "$5" '+refs/heads/*:refs/remotes/origin/*'
	local base=$6
	[ -n "$base" ] || base=$(git ls-remote --symref -- "$5" HEAD | sed -n 's|^ref: refs/heads/\(.*\)\tHEAD$|\1|p')
	[ -n "$base" ] || fail "$5 has no default branch; push a first commit to it, or name the base"
	git show-ref -q --verify "refs/remotes/origin/$base" || fail "$5 has no branch called $base"
	branch_off "$2" "$3" "$4" "refs/remotes/origin/$base"
	echo "$base"
}

# local_round DIR BEFORE AFTER NUMBER starts from the files as they stand, which is what a pull takes.
local_round() {
	[ -e .git ] || git init -q
	git add -A
	branch_off "$2" "$3" "$4"
	has HEAD && git diff --cached --quiet || git commit -q --allow-empty -m "Keep the files as the round found them"
}

# pack DIR COMMIT [HAD] writes a line of shallow commits, then the objects that HAD does not lead to.
pack() {
	local shallow
	shallow=$(git rev-parse --git-path shallow)
	[ ! -e "$shallow" ] || tr '\n' ' ' <"$shallow"
	echo
	{
		echo "$2"
		[ -z "$3" ] || ! has "$3" || echo "^$3"
	} | git pack-objects -q --revs --stdout --delta-base-offset
}

# unpack DIR COMMIT REF [FLAG…] reads what pack wrote.
unpack() {
	read -r shallow
	git index-pack --stdin "${@:4}" >/dev/null
	git update-ref "$3" "$2"
}

# init_clone DIR COMMIT REF BRANCH makes a worker's clone from what pack writes.
init_clone() {
	rm -rf .git
	if [ ${#2} = 64 ]; then git init -q --object-format=sha256; else git init -q; fi
	unpack . "$2" "$3"
	[ -z "$shallow" ] || printf '%s\n' $shallow >.git/shallow
	git -c checkout.workers=0 checkout -q -f --no-track -b "$4" "$2"
}

# survey DIR REF prints the head, its commits beyond REF, their size, and then what is not committed.
survey() {
	git rev-parse HEAD
	git rev-list --count "$2..HEAD" --
	git diff --numstat "$2...HEAD" -- | { files=0 added=0 removed=0
		while read -r a r _; do files=$((files + 1)) added=$((added + ${a/-/0})) removed=$((removed + ${r/-/0})); done
		echo "$files $added $removed"
	}
	loose
	[ ! -e .git/MERGE_HEAD ] || echo "(a merge is not finished)"
}

# strays DIR prints a commit that is on another branch or in the stash, and not behind the head.
strays() { git rev-list -1 --branches --glob='refs/stash*' --not HEAD --; }

# keep_all DIR commits whatever is loose, and prints the head.
keep_all() {
	git add -A
	git diff --cached --quiet || git commit -q -m "Keep what was not committed"
	git rev-parse HEAD
}

# contains DIR COMMIT prints yes if the commit is on one of the checkout's branches.
contains() { ! has "$2" || [ -z "$(git for-each-ref --count=1 --contains "$2" refs/heads)" ] || echo yes; }

# review DIR BRANCH COMMIT
review() {
	git log --reverse -n 200 --format='%h %s' "refs/heads/$2..$3" --
	echo
	git diff --no-ext-diff --no-textconv --stat=120 --patch "refs/heads/$2...$3" --
}

# merge DIR BRANCH COMMIT MESSAGE prints the new head, or "conflict" and the files.
merge() {
	ready "$2" no
	if git merge -q --no-ff --no-edit --no-overwrite-ignore -m "$4" "$3" >&2; then
		git rev-parse HEAD
		return
	fi
	has MERGE_HEAD || exit 1
	echo conflict
	git diff --name-only --diff-filter=U | sed -n 1,200p
	git merge --abort
}

# ahead DIR BASE prints how many commits the base lacks.
ahead() { git rev-list --count "refs/remotes/origin/$2..HEAD" --; }

# push DIR URL BRANCH COMMIT LAST replaces only what the squad itself pushed last.
push() {
	local there
	there=$(git ls-remote -- "$2" "refs/heads/$3" | while read -r id ref; do [ "$ref" != "refs/heads/$3" ] || echo "$id"; done)
	if [ -n "$there" ] && [ "$there" != "$5" ]; then
		git fetch -q -- "$2" "+refs/heads/$3:refs/remotes/origin/$3"
		git merge-base --is-ancestor "$there" "$4" || fail "someone else has pushed to $3; take their commits with: git merge origin/$3"
	fi
	git push -q --no-follow-tags --force-with-lease="refs/heads/$3:$there" -- "$2" "$4:refs/heads/$3"
}
