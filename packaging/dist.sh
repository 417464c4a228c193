#!/usr/bin/env bash
# Builds a tarball and a .deb under target/dist. Each is unpacked outside the checkout and must run the demo.
# DIST_PROFILE=dev makes a quick trial.
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022

profile=${DIST_PROFILE:-release}
target=${CARGO_TARGET_DIR:-target}
binaries=$target/${profile/#dev/debug}
dist=$target/dist
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# The licence of each crate that is compiled in, and of any C library that it carries.
third_party_licences() {
  local name version licence file
  cargo tree --locked --package crewline --edges normal,no-proc-macro --prefix none --format '{p} {l}' |
    sed 's/ (\*)$//' | grep -v '^crewline' | sort -u |
    while read -r name version licence; do
      printf '\n======== %s %s: %s\n' "$name" "$version" "$licence"
      for file in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/"$name-${version#v}"/{,*/}{LICEN[CS]E,licen[cs]e,COPY,NOTICE}*; do
        if [[ -f $file ]]; then printf '\n%s\n' "$(<"$file")"; fi
      done
    done
}

# Fills a prefix such as /usr.
install_into() {
  local bin=$1/bin share=$1/share
  mkdir -p "$bin" "$share"/{crewline,doc/crewline,man/man1}
  mkdir -p "$share"/{bash-completion/completions,fish/vendor_completions.d,zsh/site-functions}
  install "$binaries/crewline" "$binaries/crewline-mcp" "$bin"
  "$bin/crewline" man "$share/man/man1" >/dev/null
  gzip -9n "$share"/man/man1/*
  "$bin/crewline" completions bash >"$share/bash-completion/completions/crewline"
  "$bin/crewline" completions fish >"$share/fish/vendor_completions.d/crewline.fish"
  "$bin/crewline" completions zsh >"$share/zsh/site-functions/_crewline"
  "$bin/crewline" init --schema >"$share/crewline/crew.schema.json"
  git ls-files -z LICENSE README.md docs | tar -c --null -T - | tar -x --no-same-permissions -C "$share/doc/crewline"
  third_party_licences >"$share/doc/crewline/THIRD-PARTY-LICENSES"
}

build_deb() {
  local prefix=$1 deb=$2 root=$scratch/debian/crewline libraries size
  mkdir -p "$root/DEBIAN"
  cp -R "$prefix" "$root/usr"
  mv "$root"/usr/share/zsh/{site-functions,vendor-completions}
  mv "$root"/usr/share/doc/crewline/{LICENSE,copyright}
  # dpkg-shlibdeps works only in what looks like a source package.
  printf 'Source: crewline\n\nPackage: crewline\nArchitecture: any\n' >"$scratch/debian/control"
  libraries=$(cd "$scratch" && dpkg-shlibdeps -O "$root"/usr/bin/*)
  size=$(du -sk "$root/usr" | cut -f1)
  sed "s/@VERSION@/$version/; s/@ARCHITECTURE@/$architecture/; s/@SIZE@/$size/; s/@LIBRARIES@/${libraries#*=}/" \
    packaging/control >"$root/DEBIAN/control"
  (cd "$root" && find usr -type f -exec md5sum {} + | sort -k2 >DEBIAN/md5sums)
  dpkg-deb --root-owner-group -Zxz --build "$root" "$deb" >/dev/null
}

# As a new user would run it: in an empty home, with nothing of the build on PATH.
check() {
  local package=$1 prefix=$2 home
  home=$(mktemp -d "$scratch/home.XXXXXX")
  if ! (cd "$home" && env -i HOME="$home" PATH="$prefix/bin:/usr/bin:/bin" crewline demo >demo.log 2>&1); then
    cat "$home/demo.log" >&2
    echo "The demo failed from ${package##*/}." >&2
    exit 1
  fi
}

cargo build --locked --profile "$profile" --package crewline --bins
version=$("$binaries/crewline" --version | cut -d' ' -f2)
name=crewline-$version-$(rustc --print host-tuple)
packages=$scratch/packages
mkdir "$packages" "$scratch/from-tarball"
install_into "$scratch/$name"

if [[ $(uname) == Darwin ]]; then roots=(--uid 0 --gid 0); else roots=(--owner 0 --group 0); fi
tar -czf "$packages/$name.tar.gz" "${roots[@]}" --numeric-owner -C "$scratch" "$name"
tar -xzf "$packages/$name.tar.gz" -C "$scratch/from-tarball" --strip-components=1
check "$name.tar.gz" "$scratch/from-tarball"

if command -v dpkg-shlibdeps >/dev/null; then
  architecture=$(dpkg --print-architecture)
  deb=$packages/crewline_${version}_$architecture.deb
  build_deb "$scratch/$name" "$deb"
  dpkg-deb --extract "$deb" "$scratch/from-deb"
  check "$deb" "$scratch/from-deb/usr"
else
  echo "No .deb was built: that needs Debian's dpkg-dev." >&2
fi

# Only packages that passed get here.
(cd "$packages" && shasum -a 256 crewline* >SHA256SUMS)
rm -rf "$dist"
mv "$packages" "$dist"
ls "$dist"/*
