#!/bin/sh
# Makes the files those of the commit $1, and has the branch $2 name the commit $3. With further arguments, which
# exclude caches, every other file goes. The index is the broker's own, so that no flag of a bot's hides an edit.
commit=$1
printf 'update HEAD %s\nupdate refs/remotes/%s %s\n' "$commit" "$2" "$3" | git update-ref --stdin
shift 3
export GIT_INDEX_FILE="$TMPDIR/index"
rm -f "$GIT_INDEX_FILE.lock"
git read-tree --reset -u "$commit"
if [ $# -gt 0 ]; then git clean --quiet -ffdx "$@"; fi
cp -p "$GIT_INDEX_FILE" .git/index
