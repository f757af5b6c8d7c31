package s3

// OpenStore is the store that saves use, with options.
var OpenStore = openPrefix

// PartBytes is the size of a part.
const PartBytes = leastPartBytes
