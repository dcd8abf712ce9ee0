offer "${npmrc-}" .npmrc
offer "${yarnrc-}" .yarnrc
offer "${yarnrc_yml-}" .yarnrc.yml
seed
# For root, Yarn 1 would keep its cache in /usr/local/share. Later versions ignore HTTP_PROXY.
export XDG_CACHE_HOME="${XDG_CACHE_HOME:-$HOME/.cache}" YARN_HTTP_PROXY="${HTTP_PROXY-}" YARN_HTTPS_PROXY="${HTTPS_PROXY-}"
