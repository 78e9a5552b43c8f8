#!/usr/bin/env bash
# Builds the release into dist/: an archive for each target, a Debian package for each Linux one, and SHA256SUMS.
#   TARGETS     OS/ARCH pairs; all four by default
#   VERSION     such as v1.2.0; by default from git's tag or commit
#   MAINTAINER  the packages' Maintainer field, as NAME <ADDRESS>
#   DEB=no      leaves the packages out
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022
go=${GO:-go}
targets=${TARGETS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64}
deb=${DEB:-yes}

fail() {
	echo "dist: $*" >&2
	exit 1
}

if [[ $deb != no && $targets == *linux/* ]] && ! command -v dpkg-deb >/dev/null; then
	fail "dpkg-deb is missing; install dpkg, or pass DEB=no to build only the archives"
fi
if [[ -n ${VERSION:-} && ! $VERSION =~ ^v?[0-9]+\.[0-9]+\.[0-9]+([-+][0-9A-Za-z.+-]*[0-9A-Za-z])?$ ]]; then
	fail "bad VERSION \"$VERSION\"; want one such as v1.2.0 or v1.2.0-rc.1"
fi

# Without a .git of its own, the go command would take the commit of any repository around the tree.
vcs=true
if [[ ! -d .git ]]; then
	vcs=false
	[[ -n ${VERSION:-} ]] || echo "dist: there is no .git folder to take the version from; pass VERSION=v1.2.0 to name it" >&2
	VERSION=${VERSION:-0.0.0-unknown}
fi
ldflags="-s -w${VERSION:+ -X github.com/rotamq/rota/internal/version.release=v${VERSION#v}}"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/dist"

# notices prints the licences of all that is linked into the binary.
notices() {
	local module dir file
	{
		echo "Go $("$go" env GOROOT)"
		"$go" list -buildvcs=false -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/rota | sort -u
	} | while read -r module dir; do
		for file in "$dir"/{LICEN[CS]E,NOTICE,COPYING}*; do
			[[ ! -f $file ]] || printf '==== %s: %s\n\n%s\n\n' "$module" "${file##*/}" "$(<"$file")"
		done
	done
}

# archive and package take a folder with the binary and the manual.
archive() {
	local owner=(--owner=0 --group=0)
	[[ $(tar --version) == *GNU* ]] || owner=(--uid 0 --gid 0)
	[[ $GOOS != linux ]] || cp packaging/rota.service packaging/rota.toml "$1"
	tar "${owner[@]}" --numeric-owner -C "${1%/*}" -czf "$work/dist/${1##*/}.tar.gz" "${1##*/}"
}

# copy_manual includes the files outside docs that the manual links to.
copy_manual() {
	cp -R README.md docs "$1"
	grep -oh '](\.\./[^)#]*' docs/*.md | cut -d/ -f2- | while read -r file; do
		mkdir -p "$1/$(dirname "$file")"
		cp "$file" "$1/$file"
	done
	# What following the examples leaves behind.
	rm -rf "$1"/docs/examples/{jms/target,node/node_modules,python/.venv}
	chmod -R a+rX,go-w "$1"
}

package() {
	local root=$work/deb-$GOARCH debian_version
	# A tilde makes a pre-release sort before its release, and a hyphen would start a Debian revision.
	debian_version=$(sed -e 's/^\([0-9.]*\)-/\1~/' -e 's/-/./g' <<<"$version")
	mkdir -p "$root"/{etc/rota,usr/bin,usr/lib/systemd/system,usr/share/doc/rota}
	install -m 755 "$1/rota" "$root/usr/bin"
	install -m 644 packaging/rota.toml "$root/etc/rota"
	install -m 644 packaging/rota.service "$root/usr/lib/systemd/system"
	copy_manual "$root/usr/share/doc/rota"
	cp "$1/THIRD-PARTY.txt" "$root/usr/share/doc/rota"

	mkdir "$root/DEBIAN"
	install -m 644 packaging/debian/{control,conffiles} "$root/DEBIAN"
	install -m 755 packaging/debian/{postinst,prerm,postrm} "$root/DEBIAN"
	cat >>"$root/DEBIAN/control" <<-END
		Version: $debian_version
		Architecture: $GOARCH
		Maintainer: ${MAINTAINER:-The Rota project}
		Installed-Size: $(du -sk "$root" | cut -f1)
	END
	dpkg-deb --root-owner-group -Zxz --build "$root" "$work/dist/rota_${debian_version}_$GOARCH.deb" >/dev/null
}

for target in $targets; do
	echo "dist: building $target"
	export CGO_ENABLED=0 GOOS=${target%/*} GOARCH=${target#*/}
	"$go" build -trimpath -buildvcs=$vcs -ldflags "$ldflags" -o "$work/rota" ./cmd/rota
	version=${VERSION:-$("$go" version -m "$work/rota" | awk '$1 == "mod" { print $3 }')}
	version=${version#v}

	folder=$work/rota_${version}_${GOOS}_$GOARCH
	mkdir "$folder"
	mv "$work/rota" "$folder"
	copy_manual "$folder"
	notices >"$folder/THIRD-PARTY.txt"
	chmod -R a+rX,go-w "$folder"
	[[ $GOOS != linux || $deb == no ]] || package "$folder"
	archive "$folder"
done

sha256=(sha256sum)
command -v sha256sum >/dev/null || sha256=(shasum -a 256)
(cd "$work/dist" && "${sha256[@]}" rota_* >SHA256SUMS)
rm -rf dist
mv "$work/dist" dist
ls -1 dist/*
