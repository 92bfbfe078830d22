//! The programs, and the packages that they are made of.

pub struct Program {
    pub name: &'static str,
    pub source: Source,
}

pub enum Source {
    /// A binary of the Cargo package in `sources`.
    Rust,
    /// A file in `sources/c`, and a library whose C files a package carries.
    C(Library),
}

#[derive(Hash)]
pub struct Library {
    pub package: &'static str,
    /// The folder of the package in which Clang runs.
    pub root: &'static str,
    /// C files, or folders that stand for all the C files in them.
    pub sources: &'static str,
    /// The files in those folders that are not part of the program.
    pub except: &'static str,
    pub options: &'static str,
}

const fn rust(name: &'static str) -> Program {
    Program { name, source: Source::Rust }
}

const fn c(name: &'static str, library: Library) -> Program {
    Program { name, source: Source::C(library) }
}

pub const PROGRAMS: [Program; 19] = [
    rust("blake2"),
    rust("blake3"),
    rust("chacha20"),
    rust("sha256"),
    rust("sha3"),
    rust("bigint"),
    c("secp256k1", SECP256K1),
    c("lua", LUA),
    c("quickjs", QUICKJS),
    rust("json"),
    rust("markdown"),
    rust("regex"),
    rust("jpeg"),
    rust("png"),
    c("opus", OPUS),
    c("zstd", ZSTD),
    c("zlib", ZLIB),
    c("bzip2", BZIP2),
    c("sqlite", SQLITE),
];

const SECP256K1: Library = Library {
    package: "secp256k1-sys",
    root: "depend/secp256k1",
    sources: "src/precomputed_ecmult.c src/precomputed_ecmult_gen.c src/secp256k1.c",
    except: "",
    options: "-Iinclude",
};

const LUA: Library = Library {
    package: "lua-src",
    root: "lua-5.4.9",
    sources: ".",
    except: "linit.c liolib.c loadlib.c loslib.c",
    // With fixed seeds, hash tables and sorting do the same work in every run.
    options: "-D_WASI_EMULATED_SIGNAL -Dluai_makeseed(L)=0 -Dl_randomizePivot()=0",
};

const QUICKJS: Library = Library {
    package: "rquickjs-sys",
    root: "quickjs",
    sources: "dtoa.c libregexp.c libunicode.c quickjs.c",
    except: "",
    options: "-DNDEBUG -D_GNU_SOURCE",
};

const OPUS: Library = Library {
    package: "audiopus_sys",
    root: "opus",
    sources: "celt silk silk/float src",
    except: "opus_compare.c opus_custom_demo.c opus_demo.c repacketizer_demo.c",
    options: "-Iinclude -Icelt -Isilk -Isilk/float -DOPUS_BUILD -DVAR_ARRAYS -DHAVE_LRINTF",
};

const ZSTD: Library = Library {
    package: "zstd-sys",
    root: "zstd/lib",
    sources: "common compress decompress",
    except: "",
    options: "",
};

const ZLIB: Library = Library {
    package: "libz-sys",
    root: "src/zlib",
    sources: "adler32.c compress.c crc32.c deflate.c inffast.c inflate.c inftrees.c trees.c uncompr.c zutil.c",
    except: "",
    options: "",
};

const BZIP2: Library = Library {
    package: "bzip2-sys",
    root: "bzip2-1.0.8",
    sources: "blocksort.c bzlib.c compress.c crctable.c decompress.c huffman.c randtable.c",
    except: "",
    options: "-DBZ_NO_STDIO",
};

const SQLITE: Library = Library {
    package: "libsqlite3-sys",
    root: "sqlite3",
    sources: "sqlite3.c",
    except: "",
    options: "-DSQLITE_OS_OTHER -DSQLITE_THREADSAFE=0 -DSQLITE_TEMP_STORE=3",
};
