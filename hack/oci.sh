# shellcheck shell=bash
# Writes OCI images with tar and sha256sum alone. The same files always give the same digest. Source it.
# Each function takes the folder of an OCI layout first.

# oci_pack FOLDER prints the folder as a layer.
oci_pack() { tar -C "$1" --sort name --mtime @0 --owner 0 --group 0 --numeric-owner -c .; }

# oci_blob LAYOUT MEDIA_TYPE stores standard input and prints the fields of its descriptor.
oci_blob() {
  local blobs=$1/blobs/sha256 file sum
  mkdir -p "$blobs"
  file=$(mktemp "$blobs/XXXXXX")
  sum=$(tee "$file" | sha256sum | cut -d' ' -f1)
  printf '"mediaType":"application/vnd.oci.image.%s","digest":"sha256:%s","size":%d' "$2" "$sum" "$(stat -c %s "$file")"
  chmod 644 "$file" && mv "$file" "$blobs/$sum"
}

# oci_image LAYOUT ARCH CONFIG_JSON LAYER.tar... prints the fields of the image's descriptor.
oci_image() {
  local layout=$1 platform="\"architecture\":\"$2\",\"os\":\"linux\"" config=$3 layers='' digests='' layer
  for layer in "${@:4}"; do
    layer=$(oci_blob "$layout" layer.v1.tar <"$layer")
    layers+=",{$layer}" digests+=",\"$(grep -o 'sha256:[0-9a-f]*' <<<"$layer")\""
  done
  config=$(oci_blob "$layout" config.v1+json <<<"{$platform,\"config\":$config,\"rootfs\":{\"type\":\"layers\",\"diff_ids\":[${digests#,}]}}")
  oci_blob "$layout" manifest.v1+json \
    <<<"{\"schemaVersion\":2,\"mediaType\":\"application/vnd.oci.image.manifest.v1+json\",\"config\":{$config},\"layers\":[${layers#,}]}"
  printf ',"platform":{%s}' "$platform"
}

# oci_archive LAYOUT NAME DESCRIPTOR... prints an archive of one image with a descriptor for each platform.
oci_archive() {
  local layout=$1 name=$2 index='"schemaVersion":2,"mediaType":"application/vnd.oci.image.index.v1+json"' images
  printf -v images ',{%s}' "${@:3}"
  images=$(oci_blob "$layout" index.v1+json <<<"{$index,\"manifests\":[${images#,}]}")
  printf '{%s,"manifests":[{%s,"annotations":{"io.containerd.image.name":"%s","org.opencontainers.image.ref.name":"%s"}}]}' \
    "$index" "$images" "$name" "$name" >"$layout/index.json"
  echo '{"imageLayoutVersion":"1.0.0"}' >"$layout/oci-layout"
  tar -C "$layout" -c oci-layout index.json blobs
}
