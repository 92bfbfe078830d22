//! Emulated TLS. JIT code cannot join the system's own TLS scheme, so `tls_value` becomes a call to [`find`].

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{
    AbiParam, Function, GlobalValueData, InstBuilder, InstructionData, Opcode, Signature,
};
use cranelift_codegen::isa::CallConv;
use cranelift_module::{DataId, FuncId, FuncOrDataId};
use target_lexicon::HOST;

use crate::module::contents::Contents;

/// The initial image of a thread-local variable.
struct Template {
    /// The variable's index in each thread's `COPIES`, which is unique in the process.
    number: usize,
    image: OnceLock<(Vec<u8>, usize)>,
}

#[derive(Default)]
pub(super) struct ThreadLocals {
    /// Boxed, because compiled code holds their addresses.
    templates: HashMap<DataId, Box<Template>>,
    /// The thread-local data that each pending function uses.
    needs: HashMap<String, Vec<DataId>>,
}

/// The aligned address of one thread's copy, and the allocation that contains it.
type OwnCopy = (*mut u8, Vec<u8>);

thread_local! {
    static COPIES: RefCell<Vec<Option<OwnCopy>>> = const { RefCell::new(Vec::new()) };
}

extern "C" fn find(template: &Template) -> *mut u8 {
    let new_copy = || {
        let (image, alignment) = template.image.get().expect("data is finalized with the code that uses it");
        let mut bytes = vec![0; image.len() + alignment];
        let start = bytes.as_ptr().align_offset(*alignment);
        bytes[start..][..image.len()].copy_from_slice(image);
        (bytes.as_mut_ptr().wrapping_add(start), bytes)
    };
    let own = COPIES.try_with(|copies| {
        let copies = &mut *copies.borrow_mut();
        if copies.len() <= template.number {
            copies.resize(template.number + 1, None);
        }
        copies[template.number].get_or_insert_with(new_copy).0
    });
    // If the thread is exiting and its copies have been dropped, leak a new copy.
    own.unwrap_or_else(|_| std::mem::ManuallyDrop::new(new_copy()).0)
}

impl ThreadLocals {
    fn template(&mut self, id: DataId) -> &Template {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let new =
            || Box::new(Template { number: NEXT.fetch_add(1, Ordering::Relaxed), image: OnceLock::new() });
        self.templates.entry(id).or_insert_with(new)
    }

    pub fn define(&mut self, id: DataId, image: &[u8], alignment: usize) {
        self.template(id).image.get_or_init(|| (image.to_vec(), alignment));
    }

    pub fn own_copy(&self, id: DataId) -> Option<(*const u8, usize)> {
        let template = self.templates.get(&id)?;
        template.image.get().map(|(image, _)| (find(template).cast_const(), image.len()))
    }

    pub fn needs_of(&self, function: &str) -> &[DataId] {
        self.needs.get(function).map_or(&[], Vec::as_slice)
    }

    pub fn forget_needs_of(&mut self, function: &str) {
        self.needs.remove(function);
    }

    pub fn rewrite<'a>(
        &mut self,
        contents: &Contents,
        id: FuncId,
        original: &'a Function,
    ) -> Cow<'a, Function> {
        let (mut function, pointer) = (Cow::Borrowed(original), contents.target().pointer_type());
        let word = vec![AbiParam::new(pointer)];
        let signature =
            Signature { params: word.clone(), returns: word, call_conv: CallConv::triple_default(&HOST) };
        for inst in original.layout.blocks().flat_map(|block| original.layout.block_insts(block)) {
            if let InstructionData::UnaryGlobalValue { opcode: Opcode::TlsValue, global_value } =
                original.dfg.insts[inst]
                && let Some(GlobalValueData::Symbol { name, offset, .. }) =
                    original.global_values.get(global_value)
                && let Some(FuncOrDataId::Data(data)) = contents.lookup_in(original, name)
                && contents.declarations.get_data_decl(data).tls
                && original.dfg.ctrl_typevar(inst) == pointer
            {
                self.needs.entry(contents.name_of(FuncOrDataId::Func(id))).or_default().push(data);
                let template = std::ptr::from_ref(self.template(data)).expose_provenance();
                let mut cursor = FuncCursor::new(function.to_mut()).at_inst(inst);
                cursor.use_srcloc(inst);
                let numbers = [find as *const () as usize as i64, template as i64, offset.bits()];
                let [callee, template, offset] = numbers.map(|number| cursor.ins().iconst(pointer, number));
                let signature = cursor.func.import_signature(signature.clone());
                let call = cursor.ins().call_indirect(signature, callee, &[template]);
                let start = cursor.func.dfg.first_result(call);
                cursor.func.replace(inst).iadd(start, offset);
            }
        }
        function
    }
}
