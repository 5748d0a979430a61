//! Enums whose values have a name and a number in captures.

/// Declares enums, each value with its name. A value's number is its position, so a new value goes last.
macro_rules! named {
    ($($(#[$doc:meta])* $name:ident { $($(#[$item_doc:meta])* $item:ident $text:literal,)* })*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        $(#[$doc])*
        pub enum $name {
            $($(#[$item_doc])* $item,)*
        }

        impl $name {
            /// Each value, at its number.
            pub const ALL: [$name; [$($text),*].len()] = [$($name::$item),*];

            /// Its name in a capture.
            pub fn name(self) -> &'static str {
                [$($text),*][self as usize]
            }

            /// The value with this name.
            pub fn named(name: &str) -> Option<$name> {
                Self::ALL.into_iter().find(|value| value.name() == name)
            }
        }
    )*};
}
