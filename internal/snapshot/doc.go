// Package snapshot is the format in which the store keeps files. The runner, the manager and the plugin share it.
//
// The package's words:
//
//   - A blob is up to 256 KiB of bytes, named by their SHA-256.
//   - Content is cut into chunks where its own bytes say, so that an edit changes only the chunks around it.
//     Each chunk is a blob.
//   - An entry is a file, a folder or a link. A folder's content is the list of its entries, so two folders with the
//     same chunks hold the same files all the way down.
//   - A snapshot is a folder with all that is under it. Its id names a blob that holds the folder's entry.
//     A checkpoint is a snapshot of a workspace.
//   - A pack is many compressed blobs and a table of them. Packs are what the store keeps, and they never change.
//   - A Repository is one scope's packs, with an index of where each blob is.
//
// An agent can write any bytes to its own scope's store. So whatever is read is checked against its name, and no
// list of entries can name a path outside its folder.
package snapshot
