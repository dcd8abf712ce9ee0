offer "${npmrc-}" .npmrc
seed
