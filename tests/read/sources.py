"""Small fusions for the tests of the reader."""

import numpy as np

from fusec.read import read_source
from fusec.reference.arrays import prepare_inputs
from fusec.reference.evaluate import evaluate
from fusec.write import print_fusion
from tests.read.facts import facts


def short(body, inputs="x: float[M, N]", outputs="y"):
    return f"Inputs:\n  {inputs}\nOutputs:\n  {outputs}\n\n%kernel_math {{\n  {body}\n}}\n"


def dump(body):
    return f"%kernel_math {{\n{body}\n}}\n"


def read(text):
    """The fusion, once it is known to print and read back unchanged."""
    fusion = read_source(text, "test.fir").fusion
    printed = print_fusion(fusion)
    again = read_source(printed, "printed.fir").fusion
    assert facts(again) == facts(fusion)
    assert print_fusion(again) == printed
    return fusion


def without_transforms(fusion):
    return print_fusion(fusion).partition("TransformPrinter")[0] + "} // %kernel\n"


def run(text, **arrays):
    fusion = read(text)
    inputs, sizes = prepare_inputs(fusion, {name: np.asarray(a) for name, a in arrays.items()})
    return evaluate(fusion, inputs, sizes)


def warnings(fusion):
    return [each.message for each in fusion.notices if not each.is_note]


def shape(fusion, name):
    return [str(size) for size in fusion[name].shape]


OLD = """\
Inputs:
  T0_g[ iS0{i0}, iS1{i2} ], __half
  d5, double
Outputs:
  T5_g[ iS9{i0}, iS10{i2} ], float

%kernel_math {
T1_l[ iS2{i0}, iS3{i2} ]
   = __half2float(T0_g[ iS0{i0}, iS1{i2} ]);
T2_l[ iS4{i0}, rS5{i2} ]
   = reduction( T1_l[ iS2{i0}, iS3{i2} ], op = fmax, initial value = double(-inf), allreduce = 0 )
T3_l[ iS6{i0}, bS7{1} ]
   = broadcast( T2_l[ iS4{i0}, rS5{i2} ] )
d7 = (double)(i2);
d8 = d5 / d7;
T4_l[ iS11{i0}, bS8{1} ]
   = T3_l[ iS6{i0}, bS7{1} ]
   * d8;
T5_g[ iS9{i0}, iS10{i2} ]
   = T1_l[ iS2{i0}, iS3{i2} ]
   - T4_l[ iS11{i0}, bS8{1} ];
}

T0_g[ iS0{i0}, iS1{i2} ]
 root domain : (iS0{i0},iS1{i2})
 contiguity: f t
 leaf domain : (iS0{i0}, iS1{i2})
"""
