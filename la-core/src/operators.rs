//! Operators for every pairing of owned, borrowed and view operands.
//!
//! Each panics where the method that it stands for returns an error.

use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use crate::backend::Arithmetic;
use crate::matrix::MatrixBase;
use crate::vector::{Data, DataMut, VectorBase};
use crate::{Context, Matrix, Result, Scalar, Vector};

#[track_caller]
fn or_panic<R>(result: Result<R>) -> R {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}

/// `left op right`, by value and by reference on both sides. In `$body` a reference is a view.
macro_rules! binary {
    ($op:ident::$method:ident($x:ident: $left:ident, $y:ident: $right:ident) -> $out:ident = $body:expr) => {
        binary!(@one $op, $method, $left<D>, $right<E>, $out, |$x, $y| $body);
        binary!(@one $op, $method, $left<D>, &$right<E>, $out, |x, y| x.$method(y.view()));
        binary!(@one $op, $method, &$left<D>, $right<E>, $out, |x, y| x.view().$method(y));
        binary!(@one $op, $method, &$left<D>, &$right<E>, $out, |x, y| x.view().$method(y.view()));
    };
    (@one $op:ident, $method:ident, $left:ty, $right:ty, $out:ident, |$x:ident, $y:ident| $body:expr) => {
        impl<T: Scalar, C: Context, D, E> $op<$right> for $left
        where
            D: Data<Scalar = T, Context = C>,
            E: Data<Scalar = T, Context = C>,
        {
            type Output = $out<T, C>;

            #[track_caller]
            fn $method(self, $y: $right) -> Self::Output {
                let $x = self;
                $body
            }
        }
    };
}

/// `left op= right`, with the right side by value and by reference.
macro_rules! assigning {
    ($op:ident::$method:ident, $base:ident, $fallible:ident) => {
        assigning!(@one $op, $method, $base, $base<E>, $fallible);
        assigning!(@one $op, $method, $base, &$base<E>, $fallible);
    };
    (@one $op:ident, $method:ident, $base:ident, $right:ty, $fallible:ident) => {
        impl<D: DataMut, E: Data<Scalar = D::Scalar, Context = D::Context>> $op<$right> for $base<D> {
            #[track_caller]
            fn $method(&mut self, x: $right) {
                or_panic(self.$fallible(x.view()));
            }
        }
    };
}

/// Negation, and products and quotients with a scalar, for one form of operand.
macro_rules! scaling {
    ($operand:ty, $out:ident $(, $view:ident)?) => {
        impl<T: Scalar, D: Data<Scalar = T>> Mul<T> for $operand {
            type Output = $out<T, D::Context>;

            #[track_caller]
            fn mul(self, alpha: T) -> Self::Output {
                or_panic(self$(.$view())?.map_or_reuse(Arithmetic::Scale(alpha)))
            }
        }

        impl<T: Scalar, D: Data<Scalar = T>> Div<T> for $operand {
            type Output = $out<T, D::Context>;

            #[track_caller]
            fn div(self, divisor: T) -> Self::Output {
                or_panic(self$(.$view())?.map_or_reuse(Arithmetic::DivideBy(divisor)))
            }
        }

        impl<T: Scalar, D: Data<Scalar = T>> Neg for $operand {
            type Output = $out<T, D::Context>;

            #[track_caller]
            fn neg(self) -> Self::Output {
                self * -T::one()
            }
        }

        scaling!(@left f32, $operand, $out);
        scaling!(@left f64, $operand, $out);
    };
    (@left $scalar:ident, $operand:ty, $out:ident) => {
        impl<D: Data<Scalar = $scalar>> Mul<$operand> for $scalar {
            type Output = $out<$scalar, D::Context>;

            #[track_caller]
            fn mul(self, x: $operand) -> Self::Output {
                <$operand as Mul<$scalar>>::mul(x, self)
            }
        }
    };
}

/// The operators of a vector space.
macro_rules! linear {
    ($base:ident, $owned:ident) => {
        binary!(Add::add(x: $base, y: $base) -> $owned = or_panic(x.add_or_reuse(y)));
        binary!(Sub::sub(x: $base, y: $base) -> $owned = or_panic(x.sub_or_reuse(y)));
        assigning!(AddAssign::add_assign, $base, try_add_assign);
        assigning!(SubAssign::sub_assign, $base, try_sub_assign);
        scaling!($base<D>, $owned);
        scaling!(&$base<D>, $owned, view);

        impl<T: Scalar, D: DataMut<Scalar = T>> MulAssign<T> for $base<D> {
            #[track_caller]
            fn mul_assign(&mut self, alpha: T) {
                or_panic(self.scale(alpha));
            }
        }

        impl<T: Scalar, D: DataMut<Scalar = T>> DivAssign<T> for $base<D> {
            #[track_caller]
            fn div_assign(&mut self, divisor: T) {
                or_panic(self.divide(divisor));
            }
        }
    };
}

linear!(VectorBase, Vector);
linear!(MatrixBase, Matrix);
binary!(Mul::mul(a: MatrixBase, b: MatrixBase) -> Matrix = or_panic(a.try_mul(&b)));
binary!(Mul::mul(a: MatrixBase, x: VectorBase) -> Vector = or_panic(a.try_mul_vector(&x)));
