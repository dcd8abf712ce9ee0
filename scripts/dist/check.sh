#!/usr/bin/env bash
# Installs the commit at HEAD as a user would, from a file:// clone and from the .deb, outside
# the checkout, and runs a scripted agent turn with each. A second clone must give the same release files.
set -euo pipefail
cd "$(dirname "$0")/../.."

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
chmod 755 "$scratch" # The turn is also run as an ordinary user.
umask 022

fail() { echo "check.sh: $*" >&2 && exit 1; }

# Checks what was installed under the prefix $1, with zsh's completion in the folder $2.
try() {
	echo "== $1"
	"$1/bin/marex" --version | grep -F "$commit" || fail "--version does not name the commit"
	for file in man/man1/marex.1.gz bash-completion/completions/marex "zsh/$2/_marex" \
		fish/vendor_completions.d/marex.fish marex/config.schema.json marex/apparmor/marex; do
		[[ -s $1/share/$file ]] || fail "$1/share/$file is missing"
	done
	MAREX_TEST_BINARY=$1/bin/marex go test -count=1 -run '^TestAgentTurn$' -v ./internal/testkit/e2e | tee "$scratch/log"
	grep -q -- '^--- PASS: TestAgentTurn ' "$scratch/log" || fail "the turn did not run"
}

git clone --quiet "file://$PWD" "$scratch/first"
commit=$(git -C "$scratch/first" rev-parse --short=12 HEAD)
(umask 077 && git clone --quiet "file://$scratch/first" "$scratch/second")
make -C "$scratch/first" install DESTDIR="$scratch/staged root" PREFIX=/opt/marex
make -C "$scratch/first" dist
mv "$scratch/first/dist" "$scratch/dist"
rm -rf "$scratch/first" # Nothing that was installed may need it.

try "$scratch/staged root/opt/marex" site-functions
(cd "$scratch/dist" && sha256sum --check SHA256SUMS)
dpkg-deb --extract "$scratch"/dist/marex_*_"$(go env GOARCH)".deb "$scratch/deb"
try "$scratch/deb/usr" vendor-completions

echo "== Another folder, time zone and umask"
(umask 077 && TZ=JST-9 make -C "$scratch/second" dist)
diff "$scratch/dist/SHA256SUMS" "$scratch/second/dist/SHA256SUMS" || fail "the release files are not reproducible"

make -C "$scratch/second" uninstall DESTDIR="$scratch/staged root" PREFIX=/opt/marex
[[ -z $(find "$scratch/staged root" -type f) ]] || fail "make uninstall left files"
