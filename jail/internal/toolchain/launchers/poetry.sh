seed
# The host's environments for this project are mirrored, so that Poetry can use them and add to them.
# Scripts, .pth files and pyvenv.cfg are copied: they name the environment's folder, or are written in place.
printf %s "${poetry_environments-}" | while IFS= read -r host; do
	own=$private/.cache/pypoetry/virtualenvs/${host##*/}
	[ -e "$own/.seeded" ] && [ -z "$(find "$host"/lib/*/site-packages -maxdepth 0 -newer "$own/.seeded")" ] && continue
	rm -rf "$own"
	mkdir -p "$own/bin" && cp -RP "$host/bin/." "$own/bin" && cp "$host/pyvenv.cfg" "$own" && cp -Rsn "$host/." "$own" || continue
	find "$own"/lib/*/site-packages -maxdepth 1 -name '*.pth' -exec sh -c "$make_copies" sh {} +
	pattern=$(printf %s "$host" | sed 's/[][\\.*^$|]/\\&/g') replacement=$(printf %s "$own" | sed 's/[\\&|]/\\&/g')
	find "$own/bin" -type f -exec grep -IlZF "$host" {} + | xargs -0r sed -i "s|$pattern|$replacement|g"
	: >"$own/.seeded"
done 2>/dev/null
