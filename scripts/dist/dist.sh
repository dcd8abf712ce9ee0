#!/bin/sh
# Writes the release files to dist/. `make dist` runs it, having put bin/ and share/ in
# .cache/dist/ARCH, and gives it VERSION, SOURCE_DATE_EPOCH and the path of nfpm.
#
# Nothing of this machine goes into them: no time, owner, umask, host name or order of files.
set -eu
export LC_ALL=C

scripts=$PWD/scripts/dist
dist=$PWD/dist
rm -rf "$dist"
mkdir "$dist"

for tree in "$PWD"/.cache/dist/*; do
	cd "$tree"
	export ARCH="${tree##*/}"
	cp "$scripts/postinst" "$scripts/postrm" .
	chmod -R u=rwX,go=rX,a-s .
	find . -exec touch -d "@$SOURCE_DATE_EPOCH" {} +

	name=marex_${VERSION}_linux_$ARCH
	# Folders are left out, so that unpacking into a prefix does not change the modes of its own.
	find bin share -type f | sort | tar --create --file "$dist/$name.tar" --files-from - \
		--format=ustar --owner=0 --group=0 --numeric-owner --transform "s,^,$name/,"
	gzip --best --no-name "$dist/$name.tar"
	for format in deb rpm; do
		"$NFPM" package --config "$scripts/nfpm.yaml" --packager $format --target "$dist"
	done
done

cd "$dist"
cp "$tree/share/marex/config.schema.json" .
sums=$(sha256sum -- *)
echo "$sums" >SHA256SUMS
