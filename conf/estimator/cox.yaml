name: cox
