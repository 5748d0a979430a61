//! Declares a struct of function pointers that are found at run time.

macro_rules! functions {
    ($(#[$doc:meta])* $name:ident: $($field:ident = $symbol:literal: fn($($argument:ty),*) -> $result:ty;)*) => {
        $(#[$doc])*
        pub struct $name {
            $(#[doc = concat!("`", $symbol, "`")] pub $field: unsafe extern "C" fn($($argument),*) -> $result,)*
        }

        impl $name {
            /// Looks every function up, or names the one that is missing.
            ///
            /// # Safety
            /// `find` must give the runtime's function of that name, from a library that is never unloaded.
            pub unsafe fn new(find: impl Fn(&str) -> Option<crate::dl::Symbol>) -> Result<$name, &'static str> {
                Ok($name {
                    // SAFETY: by this function's contract, the address is that of a function of this signature.
                    $($field: unsafe {
                        std::mem::transmute::<crate::dl::Symbol, unsafe extern "C" fn($($argument),*) -> $result>(
                            find($symbol).ok_or($symbol)?,
                        )
                    },)*
                })
            }
        }
    };
}
