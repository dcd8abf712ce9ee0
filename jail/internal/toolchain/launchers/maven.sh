seed
# `mvn install` writes over the files of an earlier install, so the project's own must be copies.
find "$workspace" -maxdepth 4 \( -name target -o -name node_modules -o -name '.?*' ! -path "$workspace" \) -prune -o -name pom.xml -exec cat {} + 2>/dev/null |
	sed -n 's|.*<artifactId>\(.*\)</artifactId>.*|/\1/maven-metadata-local.xml|p' >"$to/.artifacts"
[ "$to/.installed" -nt "$to/.seeded" ] || find "$to" -name maven-metadata-local.xml >"$to/.installed"
grep -Ff "$to/.artifacts" "$to/.installed" | while IFS= read -r metadata; do
	find "${metadata%/*}" -type l -exec sh -c "$make_copies" sh {} +
done
exit 0
