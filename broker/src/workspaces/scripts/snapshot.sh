#!/bin/sh
# Prints a tree of the files as they are, then each nested repository that holds what the tree does not.
# The index is the broker's own, so no assume-unchanged flag hides a file. With arguments, ignored files count
# too, apart from those that the arguments exclude. Stdin names the paths at which a sandbox may put an empty file.
# Large files go to $LFS_STORAGE. What is tracked is as in the tree $staged, or else as in HEAD.
git() {
  command git -c core.sparseCheckout=false -c core.splitIndex=false -c core.ignoreStat=false -c core.safecrlf=false \
    -c lfs.storage="$LFS_STORAGE" -c core.excludesFile="$TMPDIR/stand-ins" "$@"
}
add() {
  git ls-files -z "$@" >"$TMPDIR/changed"
  git update-index -z --add --remove --replace --stdin <"$TMPDIR/changed"
}

while read -r path; do
  [ -s "$path" ] || printf '/%s\n' "$path"
done >"$TMPDIR/stand-ins"
if [ $# -gt 0 ]; then set -- "$@" --exclude-from="$TMPDIR/stand-ins"; fi

git read-tree --reset "${staged:-HEAD}"
add --modified --others --exclude-standard
if [ $# -gt 0 ]; then add --others "$@"; fi
git write-tree

# What is left over now is what git cannot add.
git status --porcelain --ignore-submodules=none --untracked-files=all >"$TMPDIR/status"
sed -n 's/^.[^ ] //p' "$TMPDIR/status"
git ls-files --stage | grep '^160000' | cut -f 2 | while read -r path; do
  if [ ! -e "$path/.git" ]; then
    [ -z "$(ls -A "./$path" 2>/dev/null)" ] || printf '%s\n' "$path"
  elif [ $# -gt 0 ]; then
    own=$(unset GIT_INDEX_FILE GIT_OBJECT_DIRECTORY && git -C "$path" rev-list -n 1 --all --not --remotes && git -C "$path" status --porcelain --ignored)
    [ -z "$own" ] || printf '%s\n' "$path"
  fi
done
if [ $# -gt 0 ]; then git ls-files --others "$@"; fi
