//! `cranelift-object`'s builder and module.

use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_module::ModuleResult;

use super::or_panic;
use crate::module::LibcallNames;
use crate::{ObjectProduct, Target};

/// The settings of an [`ObjectModule`].
#[derive(Debug)]
pub struct ObjectBuilder(crate::ObjectModule);

impl ObjectBuilder {
    /// A builder for the triple and flags of `isa`. `name` is that of the object's file symbol.
    pub fn new<V: Into<Vec<u8>>>(
        isa: OwnedTargetIsa,
        name: V,
        libcall_names: LibcallNames,
    ) -> ModuleResult<Self> {
        let mut module = crate::ObjectModule::new(&Target::like_isa(isa)?);
        module.file_name(String::from_utf8_lossy(&name.into())).libcall_names(libcall_names);
        Ok(Self(module))
    }

    /// See [`crate::ObjectModule::per_function_section`].
    pub fn per_function_section(&mut self, wanted: bool) -> &mut Self {
        self.0.per_function_section(wanted);
        self
    }

    /// See [`crate::ObjectModule::per_data_object_section`].
    pub fn per_data_object_section(&mut self, wanted: bool) -> &mut Self {
        self.0.per_data_object_section(wanted);
        self
    }

    /// See [`crate::ObjectModule::unwind_info`]. Here too it is on by default, unlike in Cranelift.
    pub fn unwind_info(&mut self, wanted: bool) -> &mut Self {
        self.0.unwind_info(wanted);
        self
    }
}

/// A [`crate::ObjectModule`] with the signatures of `cranelift_object::ObjectModule`.
#[derive(Debug)]
pub struct ObjectModule(crate::ObjectModule);

wrap_module!(ObjectModule(crate::ObjectModule));

impl ObjectModule {
    /// An empty module.
    pub fn new(builder: ObjectBuilder) -> Self {
        Self(builder.0)
    }

    /// The finished object. This panics where [`finish_product`](crate::ObjectModule::finish_product) has an error, such
    /// as a local function that is called and not defined.
    #[track_caller]
    pub fn finish(self) -> ObjectProduct {
        or_panic(self.0.finish_product())
    }
}
