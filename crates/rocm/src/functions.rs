//! Declares a struct of function pointers that are found at run time.

macro_rules! functions {
    // After `or` comes the status that a missing function returns.
    ($(#[$doc:meta])* $name:ident or $status:path: $($functions:tt)*) => {
        functions! { $(#[$doc])* $name: $($functions)* }

        impl $name {
            #[doc = concat!("Looks every function up. One that is missing returns `", stringify!($status), "`.")]
            ///
            /// # Safety
            /// As for [`new`](Self::new).
            pub unsafe fn or_failing(find: impl Fn(&str) -> Option<crate::dl::Symbol>) -> $name {
                extern "C" fn missing() -> Status {
                    $status
                }
                let stand_in = crate::dl::Symbol::new(missing as *const () as usize);
                // SAFETY: by the contract, and the ABI lets `missing` be given any arguments.
                unsafe { $name::new(|name| find(name).or(stand_in)) }.expect("every function has a stand-in")
            }
        }
    };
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
